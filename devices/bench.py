"""How drivers reach instruments. The simulated bench answers the same calls with emulators."""

import re
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import serial
from filelock import FileLock, Timeout

from .clock import Clock, WallClock
from .drivers.daq import Daq
from .drivers.serial_link import Port, SerialLink
from .drivers.visa import VisaPort
from .errors import InstrumentError, errors_naming
from .forks import kept_from_forks

_SERIAL_TIMEOUT_S = 1.0


class Bench:
    """Opens real instruments, keeps other processes away from them, and closes them again."""

    simulated = False

    def __init__(self, clock: Clock | None = None) -> None:
        self.clock = clock or WallClock()
        #: In a simulation, each is given the rig, and joins a lab's own device to the physics.
        self.couplings: list[Callable[[Any], object]] = []
        self._daqs: dict[str, Daq] = {}
        self._opened, self._opening_daq = ExitStack(), threading.Lock()

    def serial(self, name: str, address: str, baud: int) -> SerialLink:
        """A link to the instrument `name` on a serial port, or at a pyserial URL."""
        return self._link(name, address, "port", partial(_open_port, address, baud), baud)

    def visa(self, name: str, address: str, timeout_s: float = 2.0) -> SerialLink:
        """A link to the instrument `name` at a VISA address."""
        return self._link(name, address, "VISA address", partial(VisaPort, address, timeout_s))

    def daq(self, device: str) -> Daq:
        """The NI device of that name, shared by all the instruments wired to it."""
        with self._opening_daq:
            if device not in self._daqs:
                self._daqs[device] = Daq(device, self.vendor(device, lambda: _new_task))
                self._opened.callback(self._daqs[device].close)
        return self._daqs[device]

    def vendor(self, address: str, opening: Callable[[], Any]) -> Any:
        """What `opening` gives: a maker's library, or its client for the instrument `address`."""
        with errors_naming(f"{address}: cannot open it"):  # Each library has errors of its own.
            return self._open(address, opening)

    def at_close(self, release: Callable[[], object]) -> None:
        """Have this called when the bench is closed."""
        self._opened.callback(release)

    def close(self) -> None:
        """Stop the clock and let go of every instrument."""
        with self._opened:
            self.clock.close()

    def _link(
        self, name: str, address: str, kind: str, opening: Callable[[], Port], baud: int = 0
    ) -> SerialLink:
        label = f"{name} on {address}"
        with errors_naming(f"{label}: cannot open the {kind}", (OSError, ValueError)):
            port = self._open(address, opening, baud)
        self._opened.callback(port.close)
        return SerialLink(label, port)

    def _open(self, address: str, opening: Callable[[], Any], baud: int = 0) -> Any:
        # The system drops the lock when its process dies, so a crash leaves nothing to clear.
        plain = re.sub(r"\W", "_", address.lower())
        lock = FileLock(Path(tempfile.gettempdir(), f"spinsky-{plain}.lock"), thread_local=False)
        try:
            kept_from_forks(partial(lock.acquire, blocking=False), self._opened)
        except (Timeout, PermissionError) as error:
            raise InstrumentError(f"{address} is in use by another spinsky lab") from error
        self._opened.callback(lock.release)
        return kept_from_forks(opening, self._opened)


def _open_port(address: str, baud: int) -> Port:
    remote = address.lower().startswith("rfc2217://")
    port: Any = serial.serial_for_url(
        address,
        baudrate=baud,
        timeout=_SERIAL_TIMEOUT_S,
        write_timeout=None if remote else _SERIAL_TIMEOUT_S,  # Its socket has its own.
        exclusive=True,
    )
    if remote:  # pyserial would have the server purge too, and wait 50 ms at each exchange.
        port.reset_input_buffer = lambda: port.read(port.in_waiting)
    return port


def _new_task() -> Any:
    import nidaqmx

    return nidaqmx.Task()
