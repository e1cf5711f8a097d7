"""The global cost functions of WCSP and CFN files."""
