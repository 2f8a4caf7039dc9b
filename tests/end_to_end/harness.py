"""Runs the real command on a tiny model, and watches what its processes do."""

import contextlib
import os
import signal
import socketserver
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import torch
from transformers import AutoModelForCausalLM

from mathforge_verl.runs import RunFolder
from tests.tiny import tiny_model

MATHFORGE = Path(sys.executable).with_name("mathforge")
EXAMPLES = Path(__file__).parents[2] / "examples"
ACTOR = "actor_rollout_ref.actor"
RESPONSE_LIMIT = 6
DEADLINE_SECONDS = 400


@dataclass
class Watched:
    """A command's result. `requests` are the HTTP requests it sent: all go to a proxy on loopback that drops them."""

    code: int = 0
    output: str = ""
    processes: set = field(default_factory=set)
    addresses: set = field(default_factory=set)
    requests: list = field(default_factory=list)

    def look_at(self, root):
        with contextlib.suppress(psutil.Error):
            for process in root.children(recursive=True):
                self.processes.add(process)
                with contextlib.suppress(psutil.Error):
                    for connection in process.net_connections():
                        if connection.status == psutil.CONN_LISTEN or connection.raddr:
                            self.addresses.add((connection.raddr or connection.laddr).ip.removeprefix("::ffff:"))

    def survivors(self):
        alive = []
        for process in self.processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    alive.append(process)
        return alive


def watch(command, folder, meddle=None, seconds=DEADLINE_SECONDS, **variables):
    """`meddle(process, output)` is called many times a second until it returns true."""
    watched = Watched()

    class Proxy(socketserver.StreamRequestHandler):
        def handle(self):
            watched.requests.append(self.rfile.readline().decode().strip())

    with socketserver.TCPServer(("127.0.0.1", 0), Proxy) as proxy, (folder / "terminal").open("w") as terminal:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        environment.pop("RAY_ADDRESS", None)
        url = f"http://127.0.0.1:{proxy.server_address[1]}"
        environment |= {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1,localhost", "HOME": str(folder)}
        environment |= {"PATH": f"{MATHFORGE.parent}{os.pathsep}{os.environ['PATH']}", **variables}
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=terminal, stderr=subprocess.STDOUT)
        deadline = time.monotonic() + seconds
        try:
            while process.poll() is None:
                assert time.monotonic() < deadline, "the run hangs"
                watched.look_at(process)
                for _ in range(50):
                    if meddle and meddle(process, (folder / "terminal").read_text()):
                        meddle = None
                    time.sleep(0.02)
        finally:
            if process.poll() is None:
                process.kill()
            proxy.shutdown()
    watched.code, watched.output = process.returncode, (folder / "terminal").read_text()
    return watched


def tiny_overrides(inputs):
    return [
        *("hardware=cpu", f"model_path={inputs / 'model'}", f"data.train_files={inputs / 'train.parquet'}"),
        *("data.train_batch_size=4", f"data.max_response_length={RESPONSE_LIMIT}", "grading.last_number=true"),
    ]


def watch_safely(command, folder, meddle=None, **variables):
    """Whatever its end, a run must stay on loopback, ask nobody anything, and leave no process."""
    watched = watch(command, folder, meddle, **variables)
    if watched.code in (-signal.SIGKILL, 128 + signal.SIGKILL):  # Its processes have yet to notice.
        psutil.wait_procs(watched.processes, timeout=10)
    assert watched.requests == []
    assert watched.addresses <= {"127.0.0.1", "::1"}
    assert watched.survivors() == []
    return watched


def train(inputs, folder, *overrides, meddle=None):
    command = [MATHFORGE, "train", *tiny_overrides(inputs), "run_dir=run", *overrides]
    return watch_safely(command, folder, meddle), RunFolder(folder / "run")


def run_script(name, inputs, folder, *overrides, meddle=None, **variables):
    """One of the examples, with nothing added but hardware=cpu, small sizes and `overrides`."""
    sizes = ["hardware=cpu", f"data.max_response_length={RESPONSE_LIMIT}", f"{ACTOR}.optim.lr=1e-3"]
    command = [EXAMPLES / "verl_scripts" / name, *sizes, *overrides]
    return watch_safely(command, folder, meddle, MODEL=str(inputs / "model"), DATA=str(inputs), **variables)


def largest_moves(run, step):
    saved = saved_weights(run, step)
    return [(saved[name] - before).abs().max() for name, before in tiny_model().named_parameters()]


def saved_weights(run, step, role="actor"):
    files = sorted((run.checkpoints.path(step) / role).glob("model_world_size_*.pt"))
    shards = [torch.load(file, weights_only=False) for file in files]
    return {name: torch.cat([shard[name].to_local() for shard in shards]) for name in shards[0]}


def assert_exported(folder, trained):
    exported, tokens = AutoModelForCausalLM.from_pretrained(folder), torch.tensor([[5, 6, 7, 1, 2, 4]])
    torch.testing.assert_close(exported(tokens).logits, trained(tokens).logits)
    assert (exported(tokens).logits - tiny_model()(tokens).logits).abs().max() > 1e-2


def without_timings(rows):
    return [
        {key: value for key, value in row.items() if not key.startswith("timing") and "perf/" not in key}
        for row in rows
    ]
