"""The pulse generator, whose lines switch the laser, the microwaves and the counter's gate."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Annotated, ClassVar, Protocol, Self

from ophyd import Component as Cpt
from pydantic import Field, model_validator

from ...models.sequences.compiler import Shot, Wiring
from ..bench import Bench
from ..clock import Clock
from ..instrument import Instrument, Switch
from ..roles import Entry

Channel = Annotated[str, Field(pattern=r"^[A-Za-z]\w*$")]
#: The most that any generator repeats a program.
MOST_REPEATS = 2**20 - 1


@dataclass(frozen=True)
class Program:
    """Shots to play in this order, so many times over."""

    shots: Sequence[Shot]
    repeats: int

    @property
    def joined(self) -> Shot:
        """All the steps of one repetition."""
        ticks = tuple(each for shot in self.shots for each in shot.ticks)
        return Shot(ticks, tuple(each for shot in self.shots for each in shot.levels))


class GeneratorDriver(Protocol):
    def load(self, steps: Shot, repeats: int) -> None:
        """Get ready to play the steps, and then to hold every line low."""
        ...

    def start(self) -> None:
        """Play what was loaded, from its beginning."""
        ...

    def hold(self, levels: int) -> None:
        """Stop playing, and hold these levels."""
        ...


class PulsesSettings(Entry):
    """The role of `[nv.pulses]`."""

    #: The generator's output for each channel.
    lines: dict[Channel, Annotated[int, Field(ge=0)]]
    #: From a line's edge until it takes effect at the sample.
    delays_ns: dict[str, Annotated[float, Field(ge=0, le=1e5)]] = Field(default_factory=dict)
    #: Whether continuous measurements need its laser and microwave lines high.
    gates_cw: bool = True
    outputs: ClassVar[int]

    @property
    def wiring(self) -> Wiring:
        raise NotImplementedError

    def driver(self, bench: Bench, name: str) -> GeneratorDriver:
        """Open the generator, and leave its lines as they were found."""
        raise NotImplementedError

    def connect(self, bench: Bench, name: str) -> "PulseGenerator":
        """The generator, with every line low."""
        return PulseGenerator(self.driver(bench, name), self, name=name, clock=bench.clock)

    @model_validator(mode="after")
    def _is_wired(self) -> Self:
        if missing := {"laser", "microwaves", "gate"} - self.lines.keys():
            raise ValueError(f"`lines` needs {', '.join(sorted(missing))}")
        if len(set(self.lines.values())) < len(self.lines):
            raise ValueError("`lines` gives one output to two channels")
        if max(self.lines.values()) >= self.outputs:
            raise ValueError(f"`lines` must be outputs from 0 to {self.outputs - 1}")
        if odd := self.delays_ns.keys() - (self.lines.keys() - {"phase_90", "phase_180"}):
            raise ValueError(
                f"`delays_ns` cannot have {min(odd)}: it takes the channels of `lines`, "
                "and the phases have the microwaves' delay"
            )
        return self


class PulseGenerator(Instrument):
    """After any plan that stages it, and during a pause, only the laser's line can be high.

    `laser` and `microwaves` hold those lines, for aligning and for stock plans.
    """

    in_baseline = False
    laser = Cpt(Switch, kind="normal")
    microwaves = Cpt(Switch, kind="normal")

    def __init__(
        self, driver: GeneratorDriver, settings: PulsesSettings, *, name: str, clock: Clock
    ) -> None:
        super().__init__(name=name, clock=clock)
        self._driver, self.wiring, self.gates_cw = driver, settings.wiring, settings.gates_cw
        #: The channels that are high; None while it plays, or if a command failed.
        self._high: frozenset[str] | None = None
        self._before_pause = frozenset[str]()
        self._talking = threading.RLock()  # A closing lab turns it off from another thread.
        self._loaded: Program | None = None
        for channel, switch in (("laser", self.laser), ("microwaves", self.microwaves)):
            switch.control(
                lambda channel=channel: channel in (self._high or ()),
                lambda on, channel=channel: self._switch(channel, on),
            )
        self.hold()
        self.keep()

    def hold(self, *channels: str) -> None:
        """Stop playing, with these channels high and all others low."""
        with self._talking, self.turning_on(self.shut_down) if channels else nullcontext():
            if self._high != frozenset(channels):
                self._high = self._loaded = None
                self._driver.hold(self.wiring.levels(*channels))
                self._high = frozenset(channels)

    def load(self, program: Program) -> None:
        """Get ready to play it. It ends with every line low."""
        if "microwaves" in (self._high or ()):
            self.hold()
        with self._talking:
            if program != self._loaded:
                self._high = self._loaded = None
                self._driver.load(program.joined, program.repeats)
                self._loaded = program

    def play(self) -> None:
        """Start the program that was loaded."""
        with self._talking, self.turning_on(self.shut_down):
            self._driver.start()

    def keep(self) -> None:
        """Make the laser's line, as it is now, the one to come back to."""
        if self._high is not None:
            self.resting = tuple(self._high & {"laser"})

    def make_safe(self) -> None:
        self._before_pause = frozenset()
        self.hold(*(() if self.closing else self.resting))

    def shut_down(self) -> None:
        self.hold()

    def pause(self) -> None:
        super().pause()
        high = self._high
        self.make_safe()
        self._before_pause = high or frozenset()

    def resume(self) -> None:
        if self._before_pause:
            self.hold(*self._before_pause)

    def _switch(self, channel: str, on: bool) -> None:
        high = self._high or frozenset[str]()
        self.hold(*(high | {channel} if on else high - {channel}))
