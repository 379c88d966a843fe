"""Answers `GET /N` after N milliseconds."""

import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from plant import PORT


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        time.sleep(int(self.path[1:]) / 1000)
        self.send_response(200)
        self.end_headers()


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
