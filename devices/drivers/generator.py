"""What bench signal generators share: a command to a line, read-back, and an error queue."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from .serial_link import SerialLink
from .source import Floats, Fm, SourceDriver, through_blanks

_LONGEST_QUEUE = 30
# "Query interrupted" and "unterminated": on GPIB, asking again after silence leaves them.
_OUR_OWN_ERRORS = (-410, -420)
#: A list's level where the microwaves are to be off.
BLANK_DBM = -110.0


def _code(error: str) -> int:
    return int(error.partition(",")[0])


class Generator(SourceDriver):
    """Sets the frequency, the power and the output, and reads each back."""

    power_command: str
    output_command: str
    error_query: str
    #: Commands that end each kind of modulation. Those of absent options may be refused.
    unmodulate: tuple[str, ...]

    def __init__(self, link: SerialLink, models: str, family: str, fm: Fm | None) -> None:
        """`models` is a pattern for the second field of `*IDN?`."""
        self._link, self._fm, self._idle = link, fm, True
        identity = self.identify()
        self.model = identity.partition(",")[2].partition(",")[0].strip().upper()
        if not re.fullmatch(models, self.model):
            raise link.error(f"this is not {family}, but {identity[:80]!r}")

    def identify(self) -> str:
        return self._link.ask("*IDN?\n", "\n", str)

    def frequency_mhz(self) -> float:
        return self._number("FREQ?") / 1e6

    def set_frequency_mhz(self, freq_mhz: float) -> float:
        return self._set("FREQ", 1e6 * freq_mhz, within=1e3) / 1e6

    def power_dbm(self) -> float:
        return self._number(f"{self.power_command}?")

    def set_power_dbm(self, power_dbm: float) -> None:
        self._set(self.power_command, power_dbm, within=0.06)

    def is_on(self) -> bool:
        return bool(self._number(f"{self.output_command}?"))

    def set_on(self, on: bool) -> None:
        self._idle = not on
        if not on:
            # Whatever is in the error queue, this is all that matters now.
            (still_on,), _ = self._exchange(self._turning_off(), [f"{self.output_command}?"])
            if still_on:
                raise self._link.error("the output did not turn off")
            return
        self._exchange(self.unmodulate, [])
        if self._fm:
            self._modulate(self._fm)
        self.set_blanked(False)

    def set_blanked(self, blanked: bool) -> None:
        self._set(self.output_command, int(not blanked))

    def _turning_off(self) -> list[str]:
        return [f"{self.output_command} 0"]

    def _modulate(self, fm: Fm) -> None:
        raise NotImplementedError

    def _set_deviation(self, command: str, fm: Fm) -> None:
        self._set(command, hertz := 1e6 * fm.deviation_mhz, within=0.01 * hertz)

    def _explain(self, error: str) -> str:
        return error

    def _number(self, query: str) -> float:
        return self._link.ask(f"{query}\n", "\n", float)

    def _set(self, command: str, value: float, within: float = 0.0) -> float:
        setting = f"{command} {value:.13g}"
        taken = self._do([setting], [f"{command}?"])[0]
        if not abs(taken - value) <= within:
            raise self._link.error(f"sent {setting}, but it reads back {taken:.13g}")
        return taken

    def _do(self, commands: Sequence[str], queries: Sequence[str] = ()) -> list[float]:
        """Send commands, ask for numbers, and raise if the error queue holds anything."""
        if self._idle:  # Then the queue may hold the errors of someone at the front panel.
            self._exchange([], [])
        numbers, errors = self._exchange(commands, queries)
        if errors:
            sent = "; ".join(each[:30] for each in commands or queries)
            raise self._link.error(f"reports {'; '.join(errors)}, after {sent}")
        return numbers

    def _exchange(
        self, commands: Sequence[str], queries: Sequence[str]
    ) -> tuple[list[float], list[str]]:
        """The answers to `queries`, and all that was in the error queue."""
        numbers, error = self._send("".join(f"{each}\n" for each in commands), queries)
        errors: list[str] = []
        while _code(error) and len(errors) < _LONGEST_QUEUE:
            errors.append(error)
            _, error = self._send("", [])
        return numbers, [self._explain(e) for e in errors if _code(e) not in _OUR_OWN_ERRORS]

    def _send(self, lines: str, queries: Sequence[str]) -> tuple[list[float], str]:
        """The answers and the oldest error. `lines` go in the first query's write, to save time."""
        numbers = []
        for query in queries:
            numbers.append(self._number(lines + query))
            lines = ""
        return numbers, str(int(self._number(lines + self.error_query)))


class ScpiGenerator(Generator):
    """One that speaks SCPI, and stays in list mode until it is asked for something else."""

    power_command, output_command, error_query = "POW", "OUTP", ":SYST:ERR?"
    power_range_dbm = (-144.0, 30.0)  # Options narrow it, and the instrument then says so.
    fm_rate_command = "FM:INT:FREQ"
    #: Commands that end any sweep or list.
    leave_list: tuple[str, ...]
    #: Asks which point of the list is playing, and what it calls the first.
    point_query: tuple[str, int] | None = None

    def __init__(self, link: SerialLink, models: str, family: str, fm: Fm | None) -> None:
        super().__init__(link, models, family, fm)
        self.frequency_range_mhz = self._number("FREQ? MIN") / 1e6, self._number("FREQ? MAX") / 1e6
        self._in_list_mode = True  # Another program may have left it so.
        self._loaded: list[str] = []
        self._power_dbm = BLANK_DBM

    def set_power_dbm(self, power_dbm: float) -> None:
        super().set_power_dbm(power_dbm)
        self._power_dbm = power_dbm

    def set_on(self, on: bool) -> None:
        # Between plans, someone may have been at the front panel.
        self._in_list_mode, self._loaded = True, []
        super().set_on(on)
        if on:
            self._power_dbm = self.power_dbm()

    @contextmanager
    def triggered_list(self, freq_mhz: Floats, period_s: float) -> Iterator[Floats]:
        blank = np.isnan(freq_mhz)
        hertz = np.rint(1e6 * through_blanks(freq_mhz))
        levels_dbm = np.where(blank, BLANK_DBM, self._power_dbm)
        table = [
            "LIST:FREQ " + ",".join(f"{each:.0f}" for each in hertz.tolist()),
            "LIST:POW " + ",".join(f"{each:g}" for each in levels_dbm.tolist()),
        ]
        held = self._loaded if self._in_list_mode else []
        self._in_list_mode, self._loaded = True, []
        self._arm(table, len(hertz), held)
        yield np.where(blank, np.nan, hertz / 1e6)
        if self.point_query:
            query, first = self.point_query
            if (point := round(self._do([], [query])[0]) - first + 1) != len(hertz):
                raise self._link.error(
                    f"the list ended on point {point} of {len(hertz)}: "
                    "check the trigger cable, `first_pulse` and `switching_s`"
                )
        else:
            self._do([])
        self._loaded = table

    def _arm(self, table: list[str], points: int, held: list[str]) -> None:
        """Load a list, and wait on its first point. If it is still in list mode, it has `held`."""
        raise NotImplementedError

    def _modulate(self, fm: Fm) -> None:
        self._do(
            ["FM:SOUR INT", f"{self.fm_rate_command} {fm.rate_hz}"]
            if fm.rate_hz
            else ["FM:SOUR EXT"]
        )
        self._set_deviation("FM:DEV", fm)
        self._set("FM:STAT", 1)

    def _turning_off(self) -> list[str]:
        off = super()._turning_off()
        return [*off, *self.leave_list, *off]  # Qudi turns an SMIQ off only outside list mode.

    def _set(self, command: str, value: float, within: float = 0.0) -> float:
        if self._in_list_mode:
            self._do(self.leave_list)
            self._in_list_mode = False
        return super()._set(command, value, within)

    def _send(self, lines: str, queries: Sequence[str]) -> tuple[list[float], str]:
        # `*OPC?` waits for the output to settle. In list mode it might wait for the whole list.
        asked = [*queries] if self._in_list_mode else [*queries, "*OPC?"]

        def parse(reply: str) -> tuple[list[float], str]:
            *numbers, error = reply.split(";", len(asked))
            if len(numbers) != len(asked):
                raise ValueError(reply)
            _code(error)
            return [float(each) for each in numbers[: len(queries)]], error

        rooted = (each if each[0] in "*:" else f":{each}" for each in (*asked, self.error_query))
        return self._link.ask(f"{lines}{';'.join(rooted)}\n", "\n", parse)
