"""Swabian Instruments' Pulse Streamer 8/2, through the maker's client, as the pulse generator."""

import io
from contextlib import redirect_stdout
from typing import Any, ClassVar

from ...models.sequences.compiler import Shot, Wiring
from ..bench import Bench
from ..errors import errors_naming
from ..pulsed.generator import PulsesSettings
from ..settings import Address
from ..sim.bench import SimulatedBench
from ..sim.nv.optics import Optics

_SHORTEST_NS = 3
# The client takes two million, but so many would take longer to send than to play.
_MOST_STEPS = 100_000


class PulseStreamer(PulsesSettings):
    model: str = "swabian-pulse-streamer"
    outputs = 8
    advice: ClassVar = {
        "pulsestreamer": 'install it with `pip install "spinsky[pulse-streamer]"`',
        "No Pulse Streamer": "check `address` and the cable, and that it is switched on",
    }
    #: Its IP address or host name.
    address: Address

    @property
    def wiring(self) -> Wiring:
        return Wiring(self.lines, self.delays_ns, 1.0, _SHORTEST_NS, _MOST_STEPS)

    def driver(self, bench: Bench, name: str) -> "PulseStreamerDriver":
        def client() -> Any:
            import pulsestreamer

            with redirect_stdout(io.StringIO()):  # It prints several lines.
                return pulsestreamer.PulseStreamer(self.address)

        return PulseStreamerDriver(f"{name} on {self.address}", bench.vendor(self.address, client))

    def emulate(self, bench: SimulatedBench, world: Optics) -> None:
        from ..sim.pulsed.pulse_streamer import PulseStreamerEmulator

        world.confocal.lines = self.lines
        bench.emulators[self.address] = PulseStreamerEmulator(world.confocal)


class PulseStreamerDriver:
    def __init__(self, label: str, client: Any) -> None:
        self._label, self._client = label, client

    def identify(self) -> str:
        with errors_naming(self._label):
            serial, firmware = self._client.getSerial(), self._client.getFirmwareVersion()
        return f"Swabian Pulse Streamer 8/2, {serial}, firmware {firmware}"

    def load(self, steps: Shot, repeats: int) -> None:
        from pulsestreamer import TriggerRearm, TriggerStart

        lines = {levels: _high_lines(levels) for levels in set(steps.levels)}
        pulses = [(ns, lines[levels], 0, 0) for ns, levels in zip(*steps, strict=True)]
        with errors_naming(self._label):
            self._client.setTrigger(TriggerStart.SOFTWARE, TriggerRearm.AUTO)
            self._client.stream(pulses, repeats, ([], 0, 0))

    def start(self) -> None:
        with errors_naming(self._label):
            self._client.startNow()

    def hold(self, levels: int) -> None:
        with errors_naming(self._label):
            self._client.constant((_high_lines(levels), 0, 0))


def _high_lines(levels: int) -> list[int]:
    return [line for line in range(PulseStreamer.outputs) if levels >> line & 1]
