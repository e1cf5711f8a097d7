"""Message passing: max-product, sum-product, and the sweeps that are built on them."""
