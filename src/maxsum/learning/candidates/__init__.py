"""A table with a row for each candidate of each node, as samples of the general linear form."""
