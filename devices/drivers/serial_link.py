"""Questions and answers over a serial port, never out of step."""

import logging
import threading
from collections.abc import Callable
from typing import Protocol, TypeVar

from ..errors import InstrumentError, errors_naming

#: Every byte sent and received, at DEBUG level.
transcript = logging.getLogger("spinsky.serial")

Answer = TypeVar("Answer")

_LONGEST_REPLY = 4096
_BINARY_PART = 1024
_DRAIN_READS = 5


class Port(Protocol):
    """The part of pyserial's interface that we use. Reads give up after the port's timeout."""

    def write(self, data: bytes, /) -> int | None: ...
    def read(self, size: int, /) -> bytes: ...
    def read_until(self, expected: bytes, size: int, /) -> bytes: ...
    def reset_input_buffer(self) -> None: ...
    def close(self) -> None: ...


class SerialLink:
    """One instrument's port. Threads may share it."""

    def __init__(self, label: str, port: Port) -> None:
        self.label = label
        # Of any error: an unplugged port raises OSError, or termios.error, which is no kind of it.
        self._port, self._broken = port, f"{label}: the connection failed"
        self._lock = threading.RLock()  # A signal handler may come to turn things off.

    def ask(
        self, request: str, until: str, parse: Callable[[str], Answer], attempts: int = 2
    ) -> Answer:
        """Send `request`, and parse the reply that ends in `until`.

        After silence, or a ValueError from `parse`, the request is sent again: so it must do no
        harm to repeat it.
        """
        reply, ending = b"", until.encode("ascii")
        with self._lock, errors_naming(self._broken):
            for attempt in range(attempts):
                self._send(request)
                reply = self._port.read_until(ending, _LONGEST_REPLY)
                transcript.debug("%s -> %r", self.label, reply)
                try:
                    if not reply.endswith(ending):
                        raise ValueError("unfinished reply")
                    answer = parse(reply.removesuffix(ending).decode("ascii").strip())
                except ValueError:
                    self._drain()
                    continue
                if attempt:  # This may have been the late reply to the earlier request.
                    self._drain()
                return answer
        problem = f"cannot make sense of {reply[:60]!r}, the reply" if reply else "no reply"
        raise self.error(f"{problem} to {request.strip()!r}")

    def ask_bytes(self, request: str, receive: Callable[[Callable[[int], bytes]], bytes]) -> bytes:
        """Send `request`, and have `receive` take a binary reply, by reads of exact sizes."""

        def read(size: int) -> bytes:
            data = b""
            while len(data) < size:  # In parts, each of which a slow line can give in time.
                if not (part := self._port.read(min(size - len(data), _BINARY_PART))):
                    raise self.error(f"the reply to {request.strip()!r} broke off")
                data += part
            return data

        with self._lock, errors_naming(self._broken):
            self._send(request)
            data = receive(read)
            transcript.debug("%s -> %d bytes", self.label, len(data))
            return data

    def error(self, problem: str) -> InstrumentError:
        """An error that names this instrument."""
        return InstrumentError(f"{self.label}: {problem}")

    def _send(self, request: str) -> None:
        self._port.reset_input_buffer()
        transcript.debug("%s <- %r", self.label, data := request.encode("ascii"))
        self._port.write(data)

    def _drain(self) -> None:
        """Wait for the line to fall quiet, so that a late reply is not taken for the next one."""
        for _ in range(_DRAIN_READS):
            if not (late := self._port.read(_LONGEST_REPLY)):
                return
            transcript.debug("%s -> %r (discarded)", self.label, late)
