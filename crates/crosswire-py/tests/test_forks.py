"""A forked child is refused what it cannot use, and exits cleanly."""

import platform
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")


def test_a_child_is_refused_and_the_parent_goes_on(python):
    script = """
        import os, signal, sys, numpy, crosswire
        gpu, hoard = open_gpu(), []
        stored, graph = gpu.persistent("stored", 4), gpu.graph()
        graph.host(graph.buffer("x", 4).write(), label="hoard")(hoard.append)
        graph.compile().submit().wait()
        graph = gpu.graph()
        gate = graph.gate("go")
        pipeline = graph.compile()
        run = pipeline.submit()
        if os.fork() == 0:
            signal.alarm(20)
            interface = "__array_interface__" if gpu.software else "__cuda_array_interface__"
            uses = pipeline.submit, run.wait, gpu.graph, stored.read, stored.__dlpack__, open_gpu
            for use in (*uses, lambda: getattr(stored, interface)):
                try:
                    use()
                except crosswire.InvalidError as error:
                    print("forked" in str(error))
            hoard.clear()
            sys.exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        run.open(gate)
        print(run.wait().done())
    """
    assert python(script).split() == ["True"] * 7 + ["7", "True"]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_child_skips_a_drivers_exit_handler_but_not_its_own(python):
    script = """
        import atexit, ctypes, os, signal, sys
        gpu, libc = open_gpu(), ctypes.CDLL(None)
        # Stands for a handler that waits for a thread which the child lacks.
        libc.__cxa_atexit(libc.pause, None, None)
        if os.fork() == 0:
            signal.alarm(20)
            atexit.register(libc.puts, b"flushed")
            sys.exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
        os._exit(0)
    """
    assert python(script).split() == ["flushed", "7"]


def test_a_child_that_is_forked_first_opens_a_gpu(python):
    script = """
        import os, crosswire
        if os.fork() == 0:
            print(open_gpu().persistent_from("stored", [5]).read()[0])
        else:
            print(os.wait()[1])
    """
    assert python(script).split() == ["5", "0"]
