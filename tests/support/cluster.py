"""A real Ray cluster on loopback: a head that runs nothing, and two worker nodes.

Run as a program, it prints its address, and then obeys `remove` and `add` on standard input.
"""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path


def ray_variables(refused):
    """Any address beyond loopback is refused, and noted in the file `refused`."""
    return {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "PYTHONPATH": str(Path(__file__).with_name("loopback_only")),
        "REFUSED_ADDRESSES": str(refused),
    }


class RayCluster:
    def __init__(self, process):
        self._process = process
        self.address = process.stdout.readline().strip()
        assert self.address, "Ray did not start"

    def tell(self, order):
        print(order, file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == "done\n"


@contextmanager
def ray_cluster(refused):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-P", __file__]
    with subprocess.Popen(command, env=os.environ | ray_variables(refused), **pipes) as process:
        yield RayCluster(process)


def serve():
    from ray.cluster_utils import Cluster

    from rsistore.trials.cluster.runner import without_usage_process

    small = {"object_store_memory": 100 * 2**20, "include_dashboard": False}
    with without_usage_process():
        cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, **small})
    try:
        nodes = [cluster.add_node(num_cpus=1, **small) for _ in range(2)]
        print(cluster.address, flush=True)
        for order in sys.stdin:
            if order == "remove\n":
                cluster.remove_node(nodes.pop(), allow_graceful=False)
            else:
                nodes.append(cluster.add_node(num_cpus=1, **small))
            print("done", flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    serve()
