"""A CRF layer, and the large-margin loss on any graph. Needs the extra `torch`."""

try:
    import torch  # noqa: F401
except ImportError as error:
    raise ImportError('maxsum.torch needs PyTorch: pip install "maxsum[torch]"') from error

from maxsum.torch.crf import CRF
from maxsum.torch.module import MaxSumLoss

__all__ = ["CRF", "MaxSumLoss"]
