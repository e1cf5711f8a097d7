"""The two back ends of `CRF`."""
