"""gunicorn on a Unix socket, with workers that retire and are forked anew while a client asks."""

import os
import signal
import socket
import zlib

from flask import Flask
from gunicorn.app.base import BaseApplication

app = Flask(__name__)


@app.route("/<int:number>")
def squares(number: int) -> dict[str, list[int]]:
    return {"squares": [n * n for n in range(number)]}


def ask(number: int) -> int:
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as reply:
        connection.connect("socket")
        connection.sendall(f"GET /{number} HTTP/1.0\r\n\r\n".encode())
        return zlib.crc32(reply.read().split(b"\r\n\r\n")[1])


def start_client(_server: object) -> None:
    server = os.getpid()
    if os.fork() == 0:
        # Twice, or gunicorn would take the client for a worker.
        if os.fork() == 0:
            try:
                print(sum(map(ask, range(400))), flush=True)
            finally:
                os.kill(server, signal.SIGTERM)
        os._exit(0)


class Server(BaseApplication):
    def load_config(self) -> None:
        settings = {"bind": "unix:socket", "workers": 2, "max_requests": 70, "loglevel": "error"}
        for name, value in {**settings, "when_ready": start_client, "control_socket_disable": True}.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        return app


Server().run()
