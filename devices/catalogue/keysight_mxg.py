"""The Keysight or Agilent MXG (N518x) and EXG (N517x) as the NV rig's source."""

from typing import ClassVar

from ..drivers.generator import ScpiGenerator
from ..drivers.serial_link import SerialLink
from ..drivers.source import Fm, Lists
from ..nv.source import GeneratorSettings
from ..sim.nv.generator import MODULATIONS, ScpiEmulator

_LONGEST_LIST = 3201
_SHORTEST_PERIOD_S = 1e-4
# Assumed, without and with option UNZ (fast switching).
_SWITCHING_S, _FAST_SWITCHING_S = 5e-3, 0.9e-3
# Assumed, for the emulator.
_ARMING_S, _LOADING_A_POINT_S = 2e-3, 20e-6
_STEP_ON_FALLING_EDGES = {
    "LIST:TYPE": "LIST",
    "LIST:MODE": "AUTO",
    "LIST:DIR": "UP",
    "LIST:DWEL:TYPE": "STEP",  # Or a list of dwell times would have to be as long as ours.
    "LIST:TRIG:SOUR": "EXT",
    "TRIG:SOUR": "IMM",
    "TRIG:SLOP": "NEG",
}


class MxgDriver(ScpiGenerator):
    unmodulate = (*(f"{kind}:STAT 0" for kind in ("AM", "FM", "PM", "PULM", "DM")), "OUTP:MOD 0")
    leave_list = ("INIT:CONT 0", "ABOR", "FREQ:MODE CW", "POW:MODE FIX", "UNIT:POW DBM")
    point_query = ("LIST:CPO?", 1)

    def __init__(self, link: SerialLink, fm: Fm | None) -> None:
        super().__init__(link, r"N51[78][123][AB]", "a Keysight MXG or EXG", fm)
        fast = "UNZ" in link.ask("*OPT?\n", "\n", str)
        self.switching_s = _FAST_SWITCHING_S if fast else _SWITCHING_S
        # The microwave models have a mechanical attenuator, or none.
        self.mechanical_attenuator = wears = self.model[4] == "3"
        self.lists = Lists(_LONGEST_LIST, _SHORTEST_PERIOD_S, uneven=True, blanks=not wears)

    def _arm(self, table: list[str], points: int, held: list[str]) -> None:
        set_up = [f"{command} {word}" for command, word in _STEP_ON_FALLING_EDGES.items()]
        # With retrace, a pulse too many shows as a list that is back on its first point.
        set_up += ["LIST:RETR 1", f"SWE:DWEL {_SHORTEST_PERIOD_S}"]
        if self.model.endswith("B"):  # The X-series has a slope of its own for points.
            set_up.append("LIST:TRIG:SLOP NEG")
        # Columns of unequal length are an error in list mode, so they are changed outside it.
        changed = [each for each in table if each not in held]
        loading = ["FREQ:MODE CW", "POW:MODE FIX", *changed] if changed else []
        self._do(
            ["ABOR", *set_up * (not held), *loading, "FREQ:MODE LIST", "POW:MODE LIST", "INIT"]
        )

    def _modulate(self, fm: Fm) -> None:
        super()._modulate(fm)
        self._set("OUTP:MOD", 1)


class MxgEmulator(ScpiEmulator):
    """An N5181A for 6 GHz, with fast switching and analog modulation."""

    identity = "Agilent Technologies, N5181A, MY50142764, A.01.80"
    longest_list = _LONGEST_LIST
    commands: ClassVar = {
        "FREQ": (6e9, 100e3, 6e9),
        "POW": (-110.0, -110.0, 17.0),
        "FM": (1e3, 0.0, 40e6),
        "FM:INT:FREQ": (400.0, 0.1, 2e6),
        "SWE:DWEL": (2e-3, 100e-6, 100.0),
        "FREQ:MODE": ("CW", "FIX", "LIST"),
        "POW:MODE": ("FIX", "LIST"),
        "UNIT:POW": ("DBM",),
        "FM:SOUR": ("INT", "EXT"),
        "LIST:TYPE": ("STEP", "LIST"),
        "LIST:MODE": ("AUTO", "MAN"),
        "LIST:DIR": ("UP", "DOWN"),
        "LIST:DWEL:TYPE": ("LIST", "STEP"),
        "TRIG:SLOP": ("POS", "NEG"),
        **dict.fromkeys(("TRIG:SOUR", "LIST:TRIG:SOUR"), ("IMM", "BUS", "EXT", "KEY")),
        **dict.fromkeys(("OUTP", "INIT:CONT", *MODULATIONS, "DM:STAT"), (0, 0, 1)),
        **dict.fromkeys(("OUTP:MOD", "LIST:RETR"), (1, 0, 1)),
    }
    _armed = False

    @property
    def awaits_pulses(self) -> bool:
        wanted = _STEP_ON_FALLING_EDGES | {"POW:MODE": "LIST"}
        return self._armed and wanted.items() <= self.settings.items()

    def act(self, command: str, argument: str) -> str | None:
        if command in ("INIT", "ABOR"):
            self._armed, self.steps = command == "INIT", 0
            return self.spend(self._armed * _ARMING_S)
        if command in ("LIST:FREQ", "LIST:POW"):
            self.spend(_LOADING_A_POINT_S * (argument.count(",") + 1))
        if command == "*OPC?" and self._armed:
            return None  # It is held back until the sweep has ended.
        answers = {"*OPT?": "506,UNT,UNZ", "LIST:CPO?": f"{self.point + 1:+d}"}
        return answers.get(command) or super().act(command, argument)

    def spell(self, value: float) -> str:
        return str(value) if isinstance(value, int) else f"{value:+.13E}"


class Mxg(GeneratorSettings):
    model: str = "keysight-mxg"
    kinds = MxgDriver, MxgEmulator, _FAST_SWITCHING_S
