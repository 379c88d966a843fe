"""Greenlets that switch in the middle of C calls, over sockets, beside gevent's thread pool."""

import json
import zlib

import gevent
from gevent import socket, subprocess


def echo(connection: socket.socket) -> None:
    with connection, connection.makefile("rb") as lines:
        for line in lines:
            connection.sendall(line)


def client(seed: int) -> int:
    ours, theirs = socket.socketpair()
    gevent.spawn(echo, theirs)
    with ours, ours.makefile("rb") as lines:

        def ask(number: int) -> int:
            ours.sendall(json.dumps([seed, "x" * number]).encode() + b"\n")
            return zlib.crc32(lines.readline())

        order = sorted(range(200), key=ask)
    return int(gevent.get_hub().threadpool.apply(zlib.crc32, [bytes(order)]))


print(sum(job.get() for job in [gevent.spawn(client, seed) for seed in range(40)]))
print(subprocess.check_output(["echo", "child"]))
