"""Runs each test on the software path, or with `--gpu` on an NVIDIA GPU."""

import importlib
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import crosswire

PROGRAMS = Path(__file__).with_name("programs")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="use an NVIDIA GPU, and fail without one")
    parser.addoption("--torch", action="store_true", help="fail without PyTorch or transformers")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not item.config.getoption("--gpu"):
        pytest.skip("needs an NVIDIA GPU, and --gpu")


@pytest.fixture(scope="session")
def gpu(request):
    return crosswire.Gpu(software=not request.config.getoption("--gpu"), timeout=20)


@pytest.fixture(scope="session")
def torch(request):
    if request.config.getoption("--torch"):
        return importlib.import_module("torch")
    return pytest.importorskip("torch", reason="needs PyTorch")


@pytest.fixture(scope="session")
def transformers(request, torch):
    if request.config.getoption("--torch"):
        return importlib.import_module("transformers")
    return pytest.importorskip("transformers", reason="needs transformers")


@pytest.fixture(scope="session")
def programs():
    return PROGRAMS


@pytest.fixture(scope="session")
def count(gpu):
    return gpu.shader(PROGRAMS / "count.wgsl")


@pytest.fixture
def counting(gpu, count):
    """A graph, and its buffer of 256 numbers that a shader counts up from the input `start`."""
    graph = gpu.graph()
    x = graph.buffer("x", 256, "uint32")
    graph.dispatch("count", count, 256, x.write(), graph.param("start", "uint32"))
    return graph, x


@pytest.fixture
def python(request):
    """Runs a script in a new interpreter, after defining `open_gpu`, and gives its output."""
    software = not request.config.getoption("--gpu")
    prelude = (
        "def open_gpu(**options):\n"
        "    import crosswire\n"
        f"    return crosswire.Gpu(software={software}, **options)\n"
    )

    def run(script, *args):
        if isinstance(script, str):
            script, args = "-c", (prelude + textwrap.dedent(script), *args)
        command = [sys.executable, script, *args]
        done = subprocess.run(command, check=False, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "Exception ignored" not in done.stderr
        return done.stdout

    return run
