"""A bench on which every address leads to an emulator."""

from collections.abc import Callable
from typing import Any

from ..bench import Bench
from ..clock import VirtualClock
from .daq import DaqEmulator
from .latency import BITS_PER_BYTE, LAN_BYTES_PER_S
from .serial_port import SerialEmulator


class SimulatedBench(Bench):
    """Plug emulators into `emulators` by address, and then build a rig on it as on a real one."""

    simulated = True

    def __init__(self, real_time: bool = False) -> None:
        super().__init__(VirtualClock(real_time))
        #: By serial port, VISA address, or NI device name. The camera is also 0.
        self.emulators: dict[str | int, Any] = {}

    def daq_emulator(self, device: str, outputs: int = 2) -> DaqEmulator:
        """The emulated NI device of that name, which is plugged in when first asked for."""
        daq = self.emulators.setdefault(device, DaqEmulator(device, self.clock))
        for index in range(outputs):
            daq.held_volts.setdefault(f"ao{index}", 0.0)
        return daq

    def _open(self, address: str, opening: Callable[[], Any], baud: int = 0) -> Any:
        emulator = self.emulators[address]
        if isinstance(emulator, SerialEmulator):
            line_bytes_per_s = baud / BITS_PER_BYTE or LAN_BYTES_PER_S
            emulator.bytes_per_s = emulator.bytes_per_s or line_bytes_per_s
            emulator.spend = self.clock.spend
            return emulator
        return emulator.open() if hasattr(emulator, "open") else emulator
