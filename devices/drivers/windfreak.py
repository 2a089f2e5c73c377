"""The Windfreak SynthHD, v1.4 and v2. Every set is read back, since it never reports an error."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..clock import Clock
from .serial_link import SerialLink
from .source import Floats, Lists, SourceDriver, is_even, through_blanks

BAUD = 9600  # A USB virtual port, to which the rate makes no difference.

_LOCK_POLL_S = 0.001
_LOCK_TIMEOUT_S = 1.0
_RANGES_MHZ = {"v1.4": (53.0, 14000.0), "HD": (10.0, 15000.0), "HDPRO": (10.0, 24000.0)}
_POWER_RANGE_DBM = (-60.0, 20.0)  # That of a sweep's ends, which follow the steady power.
_USUAL_CHARGE_PUMP = 5
_V14_SHORTEST_STEP_S = 4e-3  # Taken to be the time that it needs to lock.
_V2_SHORTEST_STEP_S = 0.25e-3  # Assumed to be that of the SynthHD Mini.
# The trigger acts on level, so the step time must outlast the pulse but not the period.
_STEP_SHARE = 0.75
_LONGEST_SWEEP = 1_000_000  # A sweep is only its ends and its step.
_LONGEST_TABLE = 400
#: A table's level where the microwaves are to be off. It goes as low as it can.
BLANK_DBM = _POWER_RANGE_DBM[0]
_WEAKEST_BLANKED_DBM = -10.0  # Assumed to be 25 dB above that.
# A table ends with a point this far from its last, which only a pulse too many reaches.
_OVERRUN_MHZ = 0.01


def _flag(reply: str) -> bool:
    return bool(["0", "1"].index(reply))


def _even_sweep(freq_mhz: Floats) -> dict[str, float]:
    first, last = float(freq_mhz[0]), float(freq_mhz[-1])
    step = (last - first) / (len(freq_mhz) - 1)
    # The far end lies 10 Hz further, so that rounding cannot lose the last point.
    low, high = sorted((first, last + math.copysign(1e-5, step)))
    return {"X": 0, "^": int(step > 0), "l": low, "u": high, "s": abs(step)}


def _table(freq_mhz: Floats, power_dbm: float) -> str:
    """The commands that clear the table, and store each point's frequency and level."""
    levels_dbm, tuned_mhz = (
        np.where(np.isnan(freq_mhz), BLANK_DBM, power_dbm),
        through_blanks(freq_mhz),
    )
    points = [*zip(tuned_mhz, levels_dbm, strict=True), (tuned_mhz[-1] - _OVERRUN_MHZ, BLANK_DBM)]
    return "Ld" + "".join(f"L{i}f{mhz:.7f}L{i}a{dbm:.2f}" for i, (mhz, dbm) in enumerate(points))


class SynthHd(SourceDriver):
    """One channel of the synthesiser: 0 is A and 1 is B."""

    def __init__(self, link: SerialLink, clock: Clock, channel: int = 0) -> None:
        self._link, self._clock = link, clock
        self._model = self._find_model()
        self.frequency_range_mhz, self.power_range_dbm = _RANGES_MHZ[self._model], _POWER_RANGE_DBM
        self._set("C", channel)
        self._grid_mhz = 1e-7 if self._model == "v1.4" else self._get("i") * 1e-6
        self.switching_s = _V14_SHORTEST_STEP_S if self._model == "v1.4" else 0.0
        tables = self._model != "v1.4"
        shortest_s = (_V2_SHORTEST_STEP_S if tables else _V14_SHORTEST_STEP_S) / _STEP_SHARE
        self.lists = Lists(
            _LONGEST_TABLE, shortest_s, tables, tables, _WEAKEST_BLANKED_DBM, _LONGEST_SWEEP
        )
        self._forget_lists()

    def _forget_lists(self) -> None:
        """What lists need is sent or asked for once, unless someone else may have changed it."""
        self._sweep: dict[str, float] = {}
        self._table = self._steady = ""

    def _find_model(self) -> str:
        name, hardware = self._text("+"), self._text("v1")
        if "SynthHD" in name and "Mini" not in name:
            if "Version 1.4" in hardware:
                return "v1.4"
            if "Version 2." in hardware and (variant := self._text("v2")) in _RANGES_MHZ:
                return variant
        raise self._link.error(f"this is not a SynthHD v1.4 or v2, but {name!r} ({hardware})")

    def identify(self) -> str:
        return ", ".join(self._text(query) for query in ("+", "v1", "v0"))

    def frequency_mhz(self) -> float:
        return self._get("f")

    def set_frequency_mhz(self, freq_mhz: float) -> float:
        return self._set("f", float(freq_mhz), within=1e-3)

    def power_dbm(self) -> float:
        return self._get("W")

    def set_power_dbm(self, power_dbm: float) -> None:
        self._forget_lists()
        # The two ends of the sweep too, so that no change of mode can change the power.
        for command in "W[]":
            self._set(command, float(power_dbm), decimals=3, within=0.05)

    def is_on(self) -> bool:
        return all(self._link.ask(f"{command}?", "\n", _flag) for command in "Erh")

    def set_on(self, on: bool) -> None:
        if on:
            self._make_steady()
        # One write, so that a lost reply cannot leave it half off.
        self._link.ask("E1r1h1h?" if on else "E0r0h0h?", "\n", _flag)
        for command in "Erh":
            if self._link.ask(f"{command}?", "\n", _flag) != on:
                raise self._link.error(f"the output did not turn {'on' if on else 'off'}")

    def _make_steady(self) -> None:
        """Undo whatever another program left running."""
        # Sweeps, for which `c1` is enough, and triggers. Then amplitude, pulse and frequency
        # modulation, and the other channel following a sweep.
        for command in "cgw" + "Aj/n":
            self._set(command, 0)
        self.set_power_dbm(self.power_dbm())
        # The v2's firmware now and then zeroes its charge pump, and then cannot lock.
        if self._model != "v1.4" and self._get("U") == 0:
            self._set("U", _USUAL_CHARGE_PUMP)

    def set_blanked(self, blanked: bool) -> None:
        """Cut the output but keep the PLL locked. Muting alone would only attenuate it."""
        for command in "rh":
            self._set(command, int(not blanked))

    def is_locked(self) -> bool:
        return self._link.ask("p", "\n", _flag)

    def wait_for_lock(self) -> None:
        deadline_s = self._clock.now_s() + _LOCK_TIMEOUT_S
        while not self.is_locked():
            if self._clock.now_s() > deadline_s:
                raise self._link.error(f"the PLL did not lock in {_LOCK_TIMEOUT_S:g} s")
            self._clock.sleep(_LOCK_POLL_S)

    def check_levelled(self) -> None:
        """Raise unless the output could be brought to the power asked for."""
        if not self._link.ask("V", "\n", _flag):
            raise self._link.error(
                f"cannot give {self.power_dbm():g} dBm at {self.frequency_mhz():g} MHz"
            )

    @contextmanager
    def triggered_list(self, freq_mhz: Floats, period_s: float) -> Iterator[Floats]:
        """Step through a sweep, or else a table, on low pulses. Gives what it will play."""
        if not self._steady:
            self._power_dbm = self.power_dbm()
            self._steady = f"W{self._power_dbm:.3f}Z{self._get('Z'):.0f}"
        tuned_mhz, known_table, self._table = through_blanks(freq_mhz), self._table, ""
        if is_even(freq_mhz):
            table, slack_mhz = "", abs(freq_mhz[1] - freq_mhz[0]) / 2
            self._set_sweep(period_s, _even_sweep(freq_mhz))
        else:
            table, slack_mhz = _table(freq_mhz, self._power_dbm), _OVERRUN_MHZ / 2
            self._set_sweep(period_s, {"X": 1, "^": 1})
        try:
            # Windfreak advises against temperature compensation (`Z`) during a sweep. Only in
            # continuous mode does `g1` rewind. Otherwise it resumes an unfinished sweep.
            arming = f"{table * (table != known_table)}f{tuned_mhz[0]:.8f}Z0w2c1g1w?"
            if self._link.ask(arming, "\n", float) != 2:
                raise self._link.error("did not begin to wait for triggers")
            if not self._link.ask("c0p", "\n", _flag):
                self.wait_for_lock()
            yield np.round(np.round(freq_mhz / self._grid_mhz) * self._grid_mhz, 8)
            ended_mhz = self.frequency_mhz()
            if abs(ended_mhz - tuned_mhz[-1]) > slack_mhz + self._grid_mhz:
                raise self._link.error(
                    f"the sweep ended at {ended_mhz} MHz, not {tuned_mhz[-1]} MHz: "
                    "check the trigger cable, `first_pulse` and `switching_s`"
                )
        finally:
            is_locked = self._link.ask(f"c0g0w0{self._steady}p", "\n", _flag)
        if not is_locked:
            raise self._link.error("lost its lock during the sweep")
        self._table = table

    def _set_sweep(self, period_s: float, settings: dict[str, float]) -> None:
        settings["t"] = 1e3 * _STEP_SHARE * period_s
        if self._model != "v1.4":
            settings["Y"] = 0
        for command, value in settings.items():
            if self._sweep.pop(command, None) != value:
                precision = (3, 100 * period_s) if command == "t" else (8, 1e-6)
                self._set(command, value, *precision)
            self._sweep[command] = value

    def _text(self, query: str) -> str:
        return self._link.ask(query, "\n", str)

    def _get(self, command: str) -> float:
        return self._link.ask(f"{command}?", "\n", float)

    def _set(self, command: str, value: float, decimals: int = 8, within: float = 0.0) -> float:
        # A level needs its decimal point, and may have no exponent: `e` and `E` are commands.
        text = f"{value:.{decimals}f}" if isinstance(value, float) else str(value)
        taken = self._link.ask(f"{command}{text}{command}?", "\n", float)
        if not abs(taken - value) <= within:
            raise self._link.error(f"sent {command}{text}, but it reads back {taken}")
        return taken
