"""`MaxSumLoss`'s operator, with its back ends for the CPU and in plain PyTorch."""
