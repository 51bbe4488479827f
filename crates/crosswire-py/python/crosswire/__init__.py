"""Runs Vulkan passes, CUDA kernels and Python functions as one graph on one GPU.

Write the steps in the order you would run them, and say what each touches. The result is as if they
ran in that order. Start with `Gpu`, declare steps on a `Graph`, compile it to a `Pipeline`, and read
each `Run`. With PyTorch alone, start with `offload` or `Gpu.op`.

Only `Gpu`, `Sampler`, `Draw` and the exceptions are made by calling their class. The others are here
for annotations and `isinstance`: methods give them out, and their constructors are not public.
"""

from ._array import Array
from ._calls import CurrentStep, current_step
from ._errors import (
    CompileError,
    DriverError,
    Error,
    InvalidError,
    LostError,
    OutOfMemoryError,
    QueueFullError,
    StepError,
    TimedOutError,
    UnavailableError,
)
from ._gpu import Gpu, MemoryUse, Trace
from ._graph import Graph
from ._memory import Persistent, PersistentImage, Pinned
from ._native import VERSION as __version__
from ._native import Plan, Program, Shader
from ._offload import Offload, offload
from ._rendering import Draw
from ._resources import Access, Buffer, Image, Input, Kept, Output, Param, Ring, Sampler
from ._run import Pipeline, Run
from ._steps import Gate, Kernel, Step
from ._window import Window

__all__ = [
    "Access",
    "Array",
    "Buffer",
    "CompileError",
    "CurrentStep",
    "Draw",
    "DriverError",
    "Error",
    "Gate",
    "Gpu",
    "Graph",
    "Image",
    "Input",
    "InvalidError",
    "Kept",
    "Kernel",
    "LostError",
    "MemoryUse",
    "Offload",
    "OutOfMemoryError",
    "Output",
    "Param",
    "Persistent",
    "PersistentImage",
    "Pinned",
    "Pipeline",
    "Plan",
    "Program",
    "QueueFullError",
    "Ring",
    "Run",
    "Sampler",
    "Shader",
    "Step",
    "StepError",
    "TimedOutError",
    "Trace",
    "UnavailableError",
    "Window",
    "__version__",
    "current_step",
    "offload",
]
