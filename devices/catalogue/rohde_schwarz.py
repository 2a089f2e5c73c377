"""The Rohde & Schwarz SMB, SMBV and SMIQ as the NV rig's source."""

from typing import ClassVar

from ..drivers.generator import ScpiGenerator
from ..drivers.serial_link import SerialLink
from ..drivers.source import Fm, Lists
from ..nv.source import GeneratorSettings
from ..sim.nv.generator import MODULATIONS, Refused, ScpiEmulator

# They hold thousands of points, but learning a list has to end within the timeout.
_LONGEST_LIST, _TIMEOUT_S = 500, 5.0
_SHORTEST_PERIOD_S = 1e-3
_SWITCHING_S = 1e-3  # Assumed: a little over the SMB's shortest dwell time in a list.
_ELECTRONIC_UP_TO_MHZ = 6000.0  # Versions that reach higher may have a mechanical attenuator.
# Assumed, for the emulator.
_OPENING_S, _LEARNING_A_POINT_S = 20e-3, 1e-3


class _Driver(ScpiGenerator):
    leave_list = ("FREQ:MODE CW", "POW:MODE FIX", "UNIT:POW DBM")
    switching_s = _SWITCHING_S
    triggering: tuple[str, ...]
    rewind: str
    #: How many learnt lists to keep in its files, so that coming back to one is quick.
    kept_lists = 1

    def set_on(self, on: bool) -> None:
        #: The files' numbers, from the one that was played longest ago.
        self._files: dict[tuple[str, ...], int] = {}
        super().set_on(on)

    def _arm(self, table: list[str], points: int, held: list[str]) -> None:
        if table != held:
            files, is_learnt = self._files, (key := tuple(table)) in self._files
            if not is_learnt and len(files) == self.kept_lists:
                number = files.pop(next(iter(files)))
            else:
                number = files.pop(key, len(files))
            choosing = ["FREQ:MODE CW", f"LIST:SEL 'spinsky{number}'", *table * (not is_learnt)]
            choosing += [*self._whole_list(points), "LIST:MODE STEP", *self.triggering]
            self._do(choosing + ["LIST:LEAR"] * (not is_learnt), ["*OPC?"])
            files[key] = number
        self._do(["FREQ:MODE LIST", self.rewind], ["*OPC?"])

    def _whole_list(self, points: int) -> list[str]:
        return []


class SmbDriver(_Driver):
    unmodulate = ("MOD:STAT 0",)
    triggering, rewind = ("LIST:TRIG:SOUR EXT", "INP:TRIG:SLOP NEG"), "LIST:RES"
    fm_rate_command = "LFO:FREQ"
    point_query = ("LIST:IND?", 0)
    kept_lists = 32  # Its manual says that what is learnt is saved with each list.

    def __init__(self, link: SerialLink, fm: Fm | None) -> None:
        super().__init__(link, "SMBV?100[AB]", "a Rohde & Schwarz SMB or SMBV", fm)
        self.mechanical_attenuator = wears = self.frequency_range_mhz[1] > _ELECTRONIC_UP_TO_MHZ
        self.lists = Lists(_LONGEST_LIST, _SHORTEST_PERIOD_S, True, not wears, learns=True)

    def _whole_list(self, points: int) -> list[str]:
        return ["LIST:IND:STAR 0", f"LIST:IND:STOP {points - 1}"]

    def _modulate(self, fm: Fm) -> None:
        super()._modulate(fm)
        self._set("LFO:STAT", 1)  # The lock-in's reference.


class SmiqDriver(_Driver):
    unmodulate = tuple(f"{kind}:STAT 0" for kind in ("AM", "FM", "PM", "PULM", "DM", "DM:IQ"))
    triggering, rewind = ("TRIG1:LIST:SOUR EXT", "TRIG1:SLOP NEG"), "ABOR:LIST"
    lists = Lists(_LONGEST_LIST, _SHORTEST_PERIOD_S, uneven=True, blanks=False, learns=True)
    mechanical_attenuator = True

    def __init__(self, link: SerialLink, fm: Fm | None) -> None:
        super().__init__(link, r"SMIQ\w*", "a Rohde & Schwarz SMIQ", fm)


class _Emulator(ScpiEmulator):
    longest_list = 4000
    triggering: ClassVar[dict[str, str]]
    rewind: str

    def __init__(self, switching_s: float) -> None:
        super().__init__(switching_s)
        self._file, self._files, self._learnt = "", {"": self.table}, set[str]()

    @property
    def awaits_pulses(self) -> bool:
        wanted = self.triggering | {"LIST:MODE": "STEP"}
        return self._file in self._learnt and wanted.items() <= self.settings.items()

    def act(self, command: str, argument: str) -> str | None:
        if command in ("LIST:FREQ", "LIST:POW", "LIST:SEL"):
            if self.settings["FREQ:MODE"] == "LIST":
                raise Refused('-221,"Settings conflict"')
            if command != "LIST:SEL":
                self._learnt.discard(self._file)
        if command == "LIST:SEL":
            self._file, self.table = argument, self._files.setdefault(argument, dict(self.table))
            self.spend(_OPENING_S)
        elif command == "LIST:LEAR":
            if len(self.table["FREQ"]) != len(self.table["POW"]):
                raise Refused('-226,"Lists not of same length"')
            self._learnt |= {self._file} if self.emitting else set()
            self.spend(_LEARNING_A_POINT_S * len(self.table["FREQ"]))
        elif command == self.rewind:
            self.steps = 0
        else:
            return super().act(command, argument)
        return None


_SHARED = {
    "POW": (-30.0, -144.0, 16.0),
    "FM": (1e3, 0.0, 8e6),
    "FREQ:MODE": ("CW", "FIX", "SWE", "LIST"),
    "POW:MODE": ("FIX", "CW", "SWE"),
    "UNIT:POW": ("DBM",),
    "FM:SOUR": ("INT", "EXT"),
    "LIST:MODE": ("AUTO", "STEP"),
    **dict.fromkeys(("OUTP", *MODULATIONS), (0, 0, 1)),
}


class SmbEmulator(_Emulator):
    """An SMB100A for 6 GHz."""

    identity = "Rohde&Schwarz,SMB100A,1406.6000k03/100001,3.1.19.15"
    triggering: ClassVar = {"LIST:TRIG:SOUR": "EXT", "INP:TRIG:SLOP": "NEG"}
    rewind, fm_rate_command = "LIST:RES", "LFO:FREQ"
    commands: ClassVar = _SHARED | {
        "FREQ": (1e9, 9e3, 6e9),
        "LFO:FREQ": (1e3, 0.1, 1e6),
        "LIST:TRIG:SOUR": ("AUTO", "SING", "EXT"),
        "INP:TRIG:SLOP": ("POS", "NEG"),
        **dict.fromkeys(("LIST:IND:STAR", "LIST:IND:STOP"), (0, 0, 4000)),
        **dict.fromkeys(("LFO", "MOD"), (0, 0, 1)),
    }

    def act(self, command: str, argument: str) -> str | None:
        if command == "MOD" and not self.number(argument, 0, 1):
            self.settings |= dict.fromkeys(MODULATIONS, 0)
        return str(self.point) if command == "LIST:IND?" else super().act(command, argument)


class SmiqEmulator(_Emulator):
    """An SMIQ03B."""

    identity = "Rohde&Schwarz,SMIQ03B,100001/0003,5.90 HX"
    triggering: ClassVar = {"TRIG:LIST:SOUR": "EXT", "TRIG:SLOP": "NEG"}
    rewind = "ABOR:LIST"
    commands: ClassVar = _SHARED | {
        "FREQ": (100e6, 300e3, 3.3e9),
        "FM:INT:FREQ": (1e3, 0.1, 1e6),
        "TRIG:LIST:SOUR": ("SING", "AUTO", "EXT"),
        "TRIG:SLOP": ("POS", "NEG"),
        **dict.fromkeys(("DM:STAT", "DM:IQ:STAT"), (0, 0, 1)),
    }


class Smb(GeneratorSettings):
    model: str = "rs-smb"
    kinds, timeout_s = (SmbDriver, SmbEmulator, _SWITCHING_S), _TIMEOUT_S


class Smiq(GeneratorSettings):
    model: str = "rs-smiq"
    kinds, timeout_s = (SmiqDriver, SmiqEmulator, _SWITCHING_S), _TIMEOUT_S
