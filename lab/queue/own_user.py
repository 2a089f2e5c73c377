"""Passes on the requests of this user's own programs to a queue server that needs a key.

So `qserver` works without the key, but for nobody else on the PC. ZeroMQ cannot tell whose
connection a message came by, and so its framing (rfc.zeromq.org/spec/23) is spoken here.
"""

import json
import os
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
import zmq

from .client import QueueClient

_GREETING = b"\xff" + bytes(8) + b"\x7f\3\0" + b"NULL".ljust(52, b"\0")
_READY = b"\4\x19\5READY\x0bSocket-Type\0\0\0\3REP"
_MORE, _LONG, _COMMAND = 1, 2, 4
_LARGEST_BYTES = 2**27
_REFUSAL = json.dumps({"success": False, "msg": "this queue belongs to another user"}).encode()


@contextmanager
def relaying(host: str, port: int, queue: QueueClient) -> Iterator[None]:
    """Listen on this loopback address until the block ends."""

    class Relay(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            is_ours = _is_ours(self.client_address, (host, port))
            with suppress(OSError, zmq.ZMQError):
                self.wfile.write(_GREETING + _READY)
                self.rfile.read(len(_GREETING))
                while flags := self.rfile.read(1):
                    size = int.from_bytes(self.rfile.read(8 if flags[0] & _LONG else 1))
                    if size > _LARGEST_BYTES or len(frame := self.rfile.read(size)) < size:
                        return
                    if not flags[0] & (_MORE | _COMMAND):
                        reply = queue.send(frame) if is_ours else _REFUSAL
                        self.wfile.write(bytes([_MORE, 0, _LONG]) + len(reply).to_bytes(8) + reply)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, allow_reuse_address = True, os.name == "posix"

    with Server((host, port), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def _is_ours(client: tuple[str, int], server: tuple[str, int]) -> bool:
    user = psutil.Process().username()
    for process in reversed(list(psutil.process_iter())):  # It is most often the newest.
        with suppress(psutil.Error):
            links = process.net_connections("tcp4") if process.username() == user else ()
            if any((link.laddr, link.raddr) == (client, server) for link in links):
                return True
    return False
