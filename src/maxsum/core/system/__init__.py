"""Files, threads and random generators. Nothing here knows of problems."""
