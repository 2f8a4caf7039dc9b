"""The process of one replica, which `replicas.process_replica` starts."""

import contextlib
import os
import queue
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.engines import load_engine


def serve(connection: Connection) -> None:
    """The first message names the engine, and each later one is a batch."""
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                messages.put(connection.recv())
        os.killpg(0, signal.SIGKILL)  # The command is gone, and nobody else would free the device.

    os.set_inheritable(connection.fileno(), False)
    os.register_at_fork(after_in_child=connection.close)  # A fork that held it would hide this process's death.
    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    try:
        engine = load_engine(messages.get())
        while True:
            connection.send(engine.generate(messages.get()))
    except MathforgeError as error:
        connection.send(error)
    except Exception as error:
        traceback.print_exc()
        connection.send(MathforgeError(f"A replica failed with {type(error).__name__}: {error}"))
    listener.join()


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
