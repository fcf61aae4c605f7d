"""Real HTTP and SMTP servers on loopback, for deliveries to arrive at."""

import email
import email.policy
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from aiosmtpd.controller import Controller


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Web(ThreadingHTTPServer):
    """Answers with `statuses`, in order, and then with 200. Under /slow it waits for `gate`.

    `answer` is the body of each response.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.posts, self.statuses, self.gate = [], [], threading.Event()
        self.answer = b""
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.gate.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass

    def events(self, path="/"):
        return [post.json["event"] for post in self.posts if post.path == path]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path == "/slow":
            self.server.gate.wait()
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        answer = self.server.answer
        self.server.posts.append(Post(self.path, dict(self.headers), body))
        self.send_response(status)
        self.send_header("content-length", len(answer))
        self.end_headers()
        self.wfile.write(answer)


class Mail:
    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.messages = []
        self._server = Controller(
            self, "127.0.0.1", self.port, server_hostname="localhost", ready_timeout=60
        )
        self._server.start()

    def close(self):
        self._server.stop()

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(
            email.message_from_bytes(envelope.content, policy=email.policy.default)
        )
        return "250 OK"
