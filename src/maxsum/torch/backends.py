"""Which back end takes a call. "auto" takes Triton's where it is quicker than a copy to the CPU."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from maxsum.core.errors import InputError

Backend = Literal["auto", "kernels", "triton", "torch"]
_BACKENDS = get_args(Backend)
_OLDEST_TRITON, _OLDEST_GPU = (3, 6), (8, 0)
# An operation on fewer numbers than this takes longer to launch than to do on the CPU.
_LEAST_LAUNCHED = 4096
_REPLAYED: list[object] = []


def check_backend(backend: Any) -> None:
    if backend not in _BACKENDS:
        raise InputError(f"backend must be one of {_BACKENDS}, not {backend!r}")


def may_fuse(backend: str, scores: Tensor) -> bool:
    """Whether Triton's kernels may be used. Asked for by name, they must be."""
    if backend == "kernels" or (backend != "triton" and not scores.is_cuda):
        return False
    if (obstacle := _obstacle(scores.device)) and backend == "triton":
        raise InputError(f'backend="triton" needs {obstacle}')
    return not obstacle


@cache
def _obstacle(device: torch.device) -> str:
    triton = find_spec("triton") and import_module("triton")
    if not triton or tuple(map(int, triton.__version__.split(".")[:2])) < _OLDEST_TRITON:
        return "Triton 3.6 or later, as in the CUDA build of PyTorch 2.11"
    if device.type == "cpu" and triton.knobs.runtime.interpret:
        return ""
    if device.type != "cuda" or torch.version.hip:
        return f"scores on an NVIDIA GPU, or on the CPU under TRITON_INTERPRET=1, not on {device}"
    is_old = torch.cuda.get_device_capability(device) < _OLDEST_GPU
    return "a GPU of compute capability 8.0 or later" if is_old else ""


def is_captured(scores: Tensor) -> bool:
    """Whether a CUDA graph is being recorded, in which nothing may go to the host."""
    return scores.is_cuda and torch.cuda.is_current_stream_capturing()


def keep_for_replay(scores: Tensor, owner: object) -> None:
    """A CUDA graph holds only addresses, so what `owner` has there may never be freed."""
    if is_captured(scores):
        _REPLAYED.append(owner)


def is_free_to_copy(backend: str, scores: Tensor) -> bool:
    return backend == "auto" and not is_captured(scores)


def loops_on_host(backend: str, scores: Tensor) -> bool:
    """Whether a loop of plain operations, a few for each position, goes to the CPU."""
    if scores.is_meta or torch.compiler.is_compiling() or is_captured(scores):
        return False
    is_narrow = len(scores) * scores.shape[2] ** 2 < _LEAST_LAUNCHED
    return backend == "kernels" or (backend == "auto" and is_narrow)
