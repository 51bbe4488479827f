"""What the examples share."""

import sys

import crosswire


def open_gpu(inlining: bool = False) -> crosswire.Gpu:
    """Opens the GPU, or else says so and opens the software path. The library never does this.

    Inlining is for graphs without PyTorch, whose attention it can break.
    """
    try:
        return crosswire.Gpu(inlining=inlining)
    except crosswire.UnavailableError:
        print(
            "No GPU is visible to both Vulkan and CUDA: using the software path.", file=sys.stderr
        )
        return crosswire.Gpu(software=True)
