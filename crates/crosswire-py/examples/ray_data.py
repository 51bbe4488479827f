"""One pipeline a worker under Ray Data: how to go past one GPU or one machine.

By default it joins the Ray cluster that is running, and each worker takes a GPU. With `--software`
it starts a Ray of its own, which stays on this machine, and uses no GPU.
"""

import argparse
import os
import site
import tempfile
from pathlib import Path
from typing import Any

import cameras
import numpy as np

import crosswire


class Perceive:
    """Ray makes one of these in each worker, and calls it with batches of rows."""

    def __init__(self, software: bool) -> None:
        # Ray shows a worker only its own GPU, which Vulkan is then paired with.
        gpu = crosswire.Gpu(software=software, inlining=False)
        graph = gpu.graph()
        frames = cameras.render(gpu, graph, side=32 if software else 256)
        self.features = cameras.perceive(graph, frames, cameras.make_model(gpu.device))
        self.pipeline = graph.compile()

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        runs = self.pipeline.stream({"time": step / 10} for step in batch["id"])
        features = np.stack([run.read(self.features) for run in runs])
        return batch | {"features": features, "worker": np.full(len(features), os.getpid())}


def keep_ray_local(home: str) -> None:
    """Stops Ray from looking for this machine's outside address, and for its cloud provider."""
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Even with statistics off, Ray asks the clouds' metadata services unless it finds this file.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    os.environ |= {"PYTHONUSERBASE": site.getuserbase(), "HOME": home}


def run(software: bool, workers: int) -> None:
    import ray

    if software:
        ray.init(address="local", num_cpus=workers + 1, num_gpus=0, include_dashboard=False)
    else:
        ray.init(address="auto", runtime_env={"working_dir": str(Path(__file__).parent)})
    # The job is so short that the first worker to start could otherwise do all of it.
    ray.data.DataContext.get_current().wait_for_min_actors_s = 120
    steps = ray.data.range(32 * workers, override_num_blocks=4 * workers).materialize()
    rows = steps.map_batches(
        Perceive,
        fn_constructor_args=[software],
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=1,
        num_gpus=0 if software else 1,
        batch_size=8,
    ).take_all()
    ray.shutdown()

    assert sorted(row["id"] for row in rows) == list(range(32 * workers))
    if software:
        alone = Perceive(software)({"id": [row["id"] for row in rows]})
        np.testing.assert_allclose([row["features"] for row in rows], alone["features"], atol=1e-5)
    print(f"{len(rows)} scenes from {len({row['worker'] for row in rows})} workers")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--software", action="store_true", help="start a local Ray, with no GPU")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.software:
            keep_ray_local(folder)
        run(options.software, options.workers)
