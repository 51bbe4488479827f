"""Threads, Ctrl-C, dropping and exit: nothing hangs, crashes or leaks."""

import gc
import signal
import threading
import time
import weakref

import pytest

import crosswire


def test_threads_submit_and_wait_while_python_steps_need_the_gil(counting):
    graph, x = counting
    graph.cuda(x.update(), label="nothing")(lambda x: None)
    result, pipeline, right = graph.output(x), graph.compile(), []

    def work(first):
        starts = range(first, first + 25)
        right.extend(pipeline.submit(start=start).read(result)[0] == start for start in starts)

    threads = [threading.Thread(target=work, args=(100 * i,)) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert right == [True] * 100


@pytest.fixture
def interruptible():
    """A shell's background job starts with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("wait", ["run", "persistent", "close"])
def test_ctrl_c_ends_a_wait_and_the_run_goes_on(gpu, wait):
    stored, graph, release = gpu.persistent("stored", 1), gpu.graph(), threading.Event()

    @graph.host(graph.use(stored).write())
    def slow(x):
        x[0] = release.wait(10)

    pipeline = graph.compile()
    run = pipeline.submit()
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        {"run": run.wait, "persistent": stored.read, "close": pipeline.close}[wait]()
    release.set()
    run.wait()
    assert stored.read()[0] == 1


def test_dropping_a_pipeline_finishes_its_runs(counting):
    graph, x = counting
    seen = []

    @graph.host(x.read())
    def slow(x):
        time.sleep(0.02)
        seen.append(x[0])

    pipeline = graph.compile()
    for start in range(5):
        pipeline.submit(start=start)
    del pipeline
    assert sorted(seen) == list(range(5))


def test_closing_fails_an_unopened_gate(gpu):
    graph = gpu.graph()
    graph.gate("never")
    with graph.compile() as pipeline:
        run = pipeline.submit()
    with pytest.raises(crosswire.StepError, match="never"):
        run.wait()


def test_a_step_may_drop_its_own_pipeline(gpu):
    graph, owner, dropped = gpu.graph(), [], threading.Event()
    gate = graph.gate("go")
    graph.cuda(label="drop", after=gate)(lambda: (ready.wait(10), owner.clear(), dropped.set()))
    ready = threading.Event()
    owner.append(graph.compile())
    owner[0].submit().open(gate)
    ready.set()
    assert dropped.wait(10)


def test_an_object_whose_method_is_a_step_is_collected(gpu):
    class Worker:
        def __init__(self):
            graph = gpu.graph()
            graph.host(graph.buffer("x", 4).write())(self.step)
            self.pipeline = graph.compile()

        def step(self, x):
            self.kept = x

    worker = Worker()
    worker.pipeline.submit().wait()
    alive = weakref.ref(worker)
    del worker
    # The executor lets go of a run's inputs shortly after its end, and our next call frees them.
    for _ in range(200):
        gpu.memory()
        gc.collect()
        if alive() is None:
            break
        time.sleep(0.01)
    assert alive() is None


@pytest.mark.parametrize("kind", ["cuda", "host"])
def test_exit_finishes_the_runs_in_flight(python, kind):
    script = f"""
        import time
        graph = open_gpu().graph()
        x, kept = graph.buffer("x", 4), []

        @graph.{kind}(x.write())
        def slow(x):
            time.sleep(0.05)
            kept.append(x.__dlpack__())
            print("step")

        graph.gate("never")
        pipeline = graph.compile()
        runs = [pipeline.submit() for _ in range(5)]
    """
    assert python(script).split() == ["step"] * 5


def test_exit_leaves_an_endless_step_behind(python):
    script = """
        import time
        graph = open_gpu(timeout=0.2).graph()

        @graph.host()
        def endless():
            while True:
                time.sleep(0.001)

        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)

        time.slow_exit = SlowExit()
        pipeline = graph.compile()
        run = pipeline.submit()
        print("leaving")
    """
    assert python(script) == "leaving\n"


def test_exit_leaves_a_waiting_daemon_thread_behind(python):
    script = """
        import threading
        graph = open_gpu().graph()
        graph.host(label="nothing")(lambda: None)
        pipeline, started = graph.compile(), threading.Event()

        def work():
            while True:
                pipeline.submit().wait()
                started.set()

        threading.excepthook = lambda failure: None
        threading.Thread(target=work, daemon=True).start()
        print(started.wait(10))
    """
    assert python(script) == "True\n"
