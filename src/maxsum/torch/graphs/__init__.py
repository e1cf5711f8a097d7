"""The two back ends of `MaxSumLoss`."""
