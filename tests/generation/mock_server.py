"""A chat-completions server on loopback that answers as a test tells it to, for faults that no real one gives."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP = object()
TRICKLE = object()  # keep-alives, and never an end


def completion(text, ending="stop", tokens=7, **message):
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": ending}
    return {"choices": [choice], "usage": {"prompt_tokens": 11, "completion_tokens": tokens}}


def error(status, message="no", **fields):
    return status, {"error": {"message": message, **fields}}


def asked(request):
    return request["messages"][-1]["content"]


@dataclass
class Served:
    """`answer(request)` returns text, a completion, a status with a body, or DROP."""

    answer: object
    url: str = ""
    requests: list = field(default_factory=list)
    keys: set = field(default_factory=set)

    @property
    def flags(self):
        return ["--endpoint", self.url, "--model", "mock", "--retries", "0"]


@contextmanager
def serving(answer):
    served = Served(answer)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            served.requests.append(request)
            served.keys.add(self.headers["Authorization"])
            result = served.answer(request)
            if result is TRICKLE:
                self.send_response(200)
                self.end_headers()
                with suppress(ConnectionError):
                    for _ in range(100):
                        self.wfile.write(b"\n")
                        time.sleep(0.05)
            if result is DROP or result is TRICKLE:
                return
            result = completion(result) if isinstance(result, str) else result
            status, body = result if isinstance(result, tuple) else (200, result)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.send_header("Retry-After-Ms", "1")
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128
        block_on_close = False

    with Server(("127.0.0.1", 0), Handler) as server:
        served.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield served
        finally:
            server.shutdown()
