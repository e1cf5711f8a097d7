"""Problems in which all nodes must take different labels."""
