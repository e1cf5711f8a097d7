"""Problems in which labels compete for resources: assignments, matchings and capacities."""
