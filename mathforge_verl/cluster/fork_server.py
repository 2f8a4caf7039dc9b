"""Starts an embedded Ray's workers as forks of this process, so that each need not import veRL for seconds again.

Not for GPUs: a process that has touched CUDA cannot fork.
"""

import json
import os
import runpy
import shlex
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from mathforge_verl.cluster import fork_client


def start_fork_server(scratch: Path, after_fork: Callable[[], None]) -> str:
    """Call before Ray or any thread pool starts. Returns the command to give Ray as its workers' Python."""
    address = str(scratch / "forks")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(address)
        server.listen()
        if not os.fork():
            try:
                _serve(server, after_fork)
            finally:
                os._exit(1)
    return shlex.join([sys.executable, "-I", "-S", fork_client.__file__, address])


def _serve(server: socket.socket, after_fork: Callable[[], None]) -> NoReturn:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Leaves no zombies.
    while True:
        with server.accept()[0] as client:
            if not os.fork():
                server.close()
                _become_worker(client, after_fork)


def _become_worker(client: socket.socket, after_fork: Callable[[], None]) -> NoReturn:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.setpgrp()  # Ray kills a worker's whole group.
        _, streams, *_ = socket.recv_fds(client, 1, len(fork_client.STREAMS))
        for stream, number in zip(streams, fork_client.STREAMS, strict=True):
            os.dup2(stream, number)
            os.close(stream)
        with client.makefile("rb") as request:
            sys.argv, environment, folder = json.loads(request.readline())
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        threading.Thread(target=_end_with, args=(client,), daemon=True).start()
        after_fork()
        runpy.run_path(sys.argv[0], run_name="__main__")
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _end_with(client: socket.socket) -> None:
    client.recv(1)
    os._exit(1)
