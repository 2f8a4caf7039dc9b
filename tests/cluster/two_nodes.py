"""A real Ray cluster of two nodes on loopback, with token authentication and one logical GPU on each node."""

import secrets
import socket
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from mathforge_verl.cluster.environment import loopback_environment
from tests.end_to_end.harness import MATHFORGE, watch

RAY = MATHFORGE.with_name("ray")
GPUS, CPUS, STORE_BYTES = 1, 5, 200_000_000
LIFETIME_SECONDS = 3600  # It serves a whole module of tests.

# `ray start --address` insists on the machine's network address. This is how ray.cluster_utils adds a node.
SECOND_NODE = f"""
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams

sizes = dict(num_gpus={GPUS}, num_cpus={CPUS}, object_store_memory={STORE_BYTES}, min_worker_port=0, max_worker_port=0)
node = Node(RayParams(gcs_address=sys.argv[1], node_ip_address="127.0.0.1", dashboard_agent_listen_port=0, **sizes))
print("Ray runtime started", flush=True)
signal.pause()
"""


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in sockets]


@dataclass(frozen=True)
class Cluster:
    dashboard: str
    head: str
    home: Path  # the head node's
    logs: Path
    variables: dict  # for a client


@contextmanager
def two_nodes(folder):
    """Whatever runs on it must stay on loopback, ask nobody anything, and leave no process."""
    head, dashboard, client, agent = free_ports(4)
    (folder / "token").write_text(secrets.token_hex(32))
    ending, nodes = threading.Event(), []

    def start(name, *command):
        (folder / name).mkdir()
        (folder / name / "ray_bootstrap_config.yaml").write_text("{}")  # Or Ray asks cloud metadata services.
        ready = threading.Event()

        def attend(process, output):
            if "Ray runtime started" in output:
                ready.set()
            if ending.is_set():
                process.terminate()
            return ending.is_set()

        nodes.append(threads.submit(watch, command, folder / name, attend, LIFETIME_SECONDS, **variables))
        while not ready.is_set():
            assert not nodes[-1].done(), nodes[-1].result().output
            time.sleep(0.2)

    # A short name: Ray's socket paths go under it.
    with tempfile.TemporaryDirectory(prefix="mf") as scratch, ThreadPoolExecutor() as threads:
        variables = loopback_environment(Path(scratch)) | {
            "RAY_USAGE_STATS_REPORT_URL": "",  # Switched off, the dashboard still reports that it is.
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": str(folder / "token"),
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
        }
        try:
            start(
                "head",
                *(RAY, "start", "--head", "--block", "--node-ip-address=127.0.0.1", "--dashboard-host=127.0.0.1"),
                *(f"--port={head}", f"--dashboard-port={dashboard}", f"--ray-client-server-port={client}"),
                *(f"--dashboard-agent-listen-port={agent}", "--min-worker-port=0", "--max-worker-port=0"),
                *(f"--num-gpus={GPUS}", f"--num-cpus={CPUS}", f"--object-store-memory={STORE_BYTES}"),
                f"--temp-dir={scratch}",
            )
            start("worker", sys.executable, "-c", SECOND_NODE, f"127.0.0.1:{head}")
            logs = Path(scratch, "session_latest", "logs")
            yield Cluster(f"http://127.0.0.1:{dashboard}", f"127.0.0.1:{head}", folder / "head", logs, variables)
        finally:
            ending.set()
            watched = [node.result() for node in nodes]
            deadline = time.monotonic() + 15
            while (alive := [p for node in watched for p in node.survivors()]) and time.monotonic() < deadline:
                time.sleep(0.5)
            for process in alive:
                process.kill()
    assert alive == [], alive
    for node in watched:
        assert node.requests == [], node.requests
        assert node.addresses <= {"127.0.0.1", "::1"}, node.addresses
