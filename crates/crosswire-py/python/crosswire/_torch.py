"""What the modules that need PyTorch share. They are imported only when they are used."""

import functools
from collections.abc import Callable

import torch

from ._errors import InvalidError


def device_named(name: str) -> torch.device:
    """The device of a `Gpu`, if this PyTorch can reach it."""
    device = torch.device(name)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise InvalidError("this PyTorch has no CUDA\nhelp: install a build that has")
    return device


def current_stream_of(device: torch.device) -> Callable[[], int]:
    """A function that gives the `CUstream` that is current on the device, or 0 for the CPU."""
    if device.type == "cpu":
        return lambda: 0
    # Triton and inductor use this too. The public call makes an object, and takes as long as a launch.
    return functools.partial(torch._C._cuda_getCurrentRawStream, device.index)
