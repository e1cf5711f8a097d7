"""One form for equal statements, so that the answer does not depend on the phrasing."""
