"""The Stanford Research Systems SG382, SG384 and SG386 as the NV rig's source: the type-N output.

Its lists step only on a command, so it is tuned in software.
"""

import re
from typing import ClassVar

from ..drivers.generator import Generator
from ..drivers.serial_link import SerialLink
from ..drivers.source import Fm
from ..nv.source import GeneratorSettings
from ..settings import Settling
from ..sim.nv.generator import GeneratorEmulator

_LOWEST_MHZ = 0.95
_TOP_MHZ = {"2": 2025.0, "4": 4050.0, "6": 6075.0}  # By the model's last digit.
_FM, _SINE, _EXTERNAL = 1, 0, 5
_ERRORS = {
    "10": "illegal value",
    "11": "illegal mode",
    "110": "illegal command",
    "111": "undefined command",
    "126": "syntax error",
    "254": "too many errors",
}


class Sg380Driver(Generator):
    power_command, output_command, error_query = "AMPR", "ENBR", "LERR?"
    power_range_dbm = (-110.0, 16.5)
    unmodulate = ("MODL 0",)

    def __init__(self, link: SerialLink, fm: Fm | None) -> None:
        super().__init__(link, "SG38[246]", "an SRS SG382, SG384 or SG386", fm)
        self.frequency_range_mhz = _LOWEST_MHZ, _TOP_MHZ[self.model[-1]]

    def _modulate(self, fm: Fm) -> None:
        self._set("TYPE", _FM)
        self._set("MFNC", _SINE if fm.rate_hz else _EXTERNAL)
        if fm.rate_hz:
            self._set("RATE", fm.rate_hz, within=1e-3)
        self._set_deviation("FDEV", fm)
        self._set("MODL", 1)

    def _explain(self, error: str) -> str:
        return f"error {error} ({_ERRORS.get(error, 'see its manual')})"


class Sg380Emulator(GeneratorEmulator):
    """An SG384."""

    identity = "Stanford Research Systems,SG384,s/n001796,ver1.21.26"
    power_command, output_command, reply_ending = "AMPR", "ENBR", "\r\n"
    unknown_command, out_of_range = "111", "10"
    commands: ClassVar = {
        "FREQ": (10e6, 0.0, 4.05e9),
        "AMPR": (0.0, -110.0, 16.5),
        "ENBR": (1, 0, 1),
        "MODL": (0, 0, 1),
        "TYPE": (1, 0, 6),
        "MFNC": (0, 0, 5),
        "RATE": (1e3, 1e-6, 50e3),
        "FDEV": (1e3, 0.1, 32e6),
    }

    def split(self, text: str) -> tuple[str, str]:
        command = re.sub(r"\s", "", text)
        length = 5 if command[4:5] == "?" else 4
        return command[:length], command[length:]

    def act(self, command: str, argument: str) -> str | None:
        if command == "LERR?":
            return self.errors.popleft() if self.errors else "0"
        return "0" if command == "OPTN?" else super().act(command, argument)

    def fm(self) -> tuple[float, float]:
        on = self.settings["MODL"] and self.settings["TYPE"] == _FM
        return on * self.settings["FDEV"] / 1e6, self.settings["RATE"]


class Sg380(GeneratorSettings):
    model: str = "srs-sg380"
    #: Assumed, since it does not say when it has settled.
    settle_s: Settling = 0.008
    kinds, timeout_s = (Sg380Driver, lambda _: Sg380Emulator(), 0.0), 1.0
    steps_on_pulses = False
