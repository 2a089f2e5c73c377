"""Asks a queue server to open the lab, and later to close it."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil
import zmq

TIMEOUT_S = 120
POLL_S = 0.2


def is_running(pid: int) -> bool:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def wait_for(done: Callable[[], Any], pid: int, what: str) -> None:
    """Poll until `done`. Raises OSError if that process ends first or it takes too long."""
    deadline_s = time.monotonic() + TIMEOUT_S
    while not done():
        if (not is_running(pid) and not done()) or time.monotonic() > deadline_s:
            raise OSError(f"gave up waiting for {what}")
        time.sleep(POLL_S)


@dataclass(frozen=True)
class QueueClient:
    """Talks to the queue server that runs as the process `pid`."""

    address: str
    public_key: str
    lock_key: str
    pid: int

    def open_lab(self) -> None:
        """Start the worker, and wait until it is ready for plans."""
        wait_for(self._is_idle, self.pid, "the queue server to start")
        self._ask("environment_open")
        wait_for(self._is_idle, self.pid, "the lab to open")
        if not self._ask("status").get("worker_environment_exists"):
            raise OSError("the queue server could not open the lab; its log is above")

    def stop(self) -> None:
        """Abort any plan, close the lab and end the server, whoever has locked it."""
        wait_for(self._wind_down, self.pid, "the lab to close: check the instruments")

    def send(self, request: bytes, timeout_s: int = TIMEOUT_S) -> bytes:
        """Its reply to a message. Raises `zmq.Again` if there is none."""
        with zmq.Context.instance().socket(zmq.REQ) as link:
            link.curve_publickey, link.curve_secretkey = zmq.curve_keypair()
            link.curve_serverkey = self.public_key.encode()
            link.rcvtimeo, link.linger = 1000 * timeout_s, 0
            link.connect(self.address)
            link.send(request)
            return link.recv()

    def _wind_down(self) -> bool:
        """Take the next step towards a closed lab. Gives True once the server has ended."""
        if not is_running(self.pid):
            return True
        status = self._ask("status")
        state = status.get("manager_state")
        if any(status.get("lock", {}).values()):
            self._ask("unlock", lock_key=self.lock_key)
        elif state == "executing_queue":
            self._ask("re_pause", option="immediate")
        elif state == "paused":
            self._ask("re_abort")
        elif state == "idle":
            self._ask("manager_stop")  # This closes the worker first.
        return False

    def _is_idle(self) -> bool:
        return self._ask("status").get("manager_state") == "idle"

    def _ask(self, method: str, **params: Any) -> dict[str, Any]:
        request = json.dumps({"method": method, "params": params}).encode()
        with suppress(zmq.Again):
            return json.loads(self.send(request, timeout_s=2))
        return {}
