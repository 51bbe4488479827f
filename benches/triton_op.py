"""The baseline of `torch_op`: a Triton kernel, registered as `Gpu.op` registers a shader."""

import torch
import triton
import triton.language as tl

BLOCK = 1024


@triton.jit
def kernel(x: tl.tensor, y: tl.tensor, count: tl.int32, gain: tl.float32, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at, mask=at < count)
    tl.store(y + at, gain * values * values, mask=at < count)


@torch.library.custom_op("crosswire_benches::square", mutates_args=())
def square(x: torch.Tensor, gain: float) -> torch.Tensor:
    y, count = torch.empty_like(x), x.numel()
    kernel[((count + BLOCK - 1) // BLOCK,)](x, y, count, gain, BLOCK)
    return y


square.register_fake(lambda x, gain: torch.empty_like(x))
