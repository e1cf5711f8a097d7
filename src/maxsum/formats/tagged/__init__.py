"""Labelled sentences: CoNLL columns, CoNLL-U, and CRFsuite's data format."""
