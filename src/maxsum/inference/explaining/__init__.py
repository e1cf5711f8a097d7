"""Why a problem has no allowed labelling."""
