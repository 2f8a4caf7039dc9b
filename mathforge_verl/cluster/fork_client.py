"""What Ray runs in place of Python: has the fork server start the worker, and lives as long as that does."""

import json
import os
import socket
import sys

STREAMS = (0, 1, 2)

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(sys.argv[1])
        socket.send_fds(server, [b"."], STREAMS)
        server.sendall(json.dumps([sys.argv[2:], dict(os.environ), os.getcwd()]).encode() + b"\n")  # noqa: PTH109
        server.recv(1)
