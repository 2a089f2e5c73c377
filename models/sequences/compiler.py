"""From steps at the sample to the levels on a generator's lines."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from .spin import Spin
from .steps import PHASE_LINES, Step, Steps, laser, pulse, wait

#: Every generator can hold its levels for this long.
LONGEST_STEP_NS = 4e9
# Darkness between the last microwave edge and the laser's, and light after the reference window.
_GUARD_NS, _AFTER_REFERENCE_NS = 50.0, 100.0


class Shot(NamedTuple):
    """What a generator plays: levels (a bit for each line) that last for so many ticks."""

    ticks: tuple[int, ...]
    levels: tuple[int, ...]


@dataclass(frozen=True)
class Wiring:
    """What a generator can do, and how its lines reach the sample."""

    lines: Mapping[str, int]
    delays_ns: Mapping[str, float]
    tick_ns: float
    shortest_ticks: int
    most_steps: int

    @property
    def shortest_ns(self) -> float:
        return self.shortest_ticks * self.tick_ns

    def on_grain(self, ns: float) -> float:
        """The nearest multiple of the shortest step. Edges on that grid never come too close."""
        return round(ns / self.shortest_ns) * self.shortest_ns

    def delay_ns(self, channel: str) -> float:
        if channel == "microwaves" or channel.startswith("phase_"):
            return self.delays_ns.get("microwaves", 0.0)
        return self.on_grain(self.delays_ns.get(channel, 0.0))

    def levels(self, *channels: str) -> int:
        """The bits of these channels."""
        if missing := [each for each in channels if each not in self.lines]:
            raise ValueError(f"it needs the channel {missing[0]}, which [nv.pulses] `lines` lacks")
        return sum({1 << self.lines[each] for each in channels})

    def for_spin(self, spin: Spin) -> "Wiring":
        """With the laser's delay as it was calibrated."""
        if spin.laser_delay_ns is None:
            return self
        return replace(self, delays_ns={**self.delays_ns, "laser": spin.laser_delay_ns})

    def as_text(self, shot: Shot) -> str:
        """Each step's length in ns and the channels that are high: "1000, 48 microwaves, ..."."""
        names = {
            levels: "+".join(name for name, line in self.lines.items() if levels >> line & 1)
            for levels in set(shot.levels)
        }
        steps = zip(shot.ticks, shot.levels, strict=True)
        return ", ".join(f"{n * self.tick_ns:.12g} {names[each]}".strip() for n, each in steps)


def from_text(text: str) -> list[Step]:
    """The steps that `Wiring.as_text` wrote."""
    words = (each.replace("+", " ").split() for each in text.split(","))
    return [pulse(float(ns), *channels) for ns, *channels in words]


def readout_windows_ns(spin: Spin, wiring: Wiring) -> list[tuple[float, float]]:
    """When the signal's gate and the reference's open and close, from the arrival of the light."""
    start_ns, length_ns = wiring.on_grain(spin.readout_start_ns), wiring.on_grain(spin.readout_ns)
    reference = spin.laser_ns / 2, spin.laser_ns - _AFTER_REFERENCE_NS
    signal = start_ns, start_ns + max(length_ns, wiring.shortest_ns)
    return [signal, (wiring.on_grain(reference[0]), wiring.on_grain(reference[1]))]


def compile_shot(
    steps: Steps, spin: Spin, wiring: Wiring, gates_ns: list[tuple[float, float]]
) -> Shot:
    """The rest, the steps, and a laser pulse with these gates, each channel early by its delay.

    Raises ValueError if the generator cannot play it.
    """
    if not isinstance(steps, list | tuple) or not all(isinstance(each, Step) for each in steps):
        raise ValueError("a sequence must return a list of steps, such as [pi(), wait(100)]")
    if any("gate" in each.channels for each in steps):
        raise ValueError("the channel `gate` belongs to the readout")
    guard_ns = max(_GUARD_NS, wiring.shortest_ns)
    earliest_ns = max(map(wiring.delay_ns, wiring.lines))
    lead_ns = max(max(map(wiring.delay_ns, ("laser", "gate"))) - wiring.delay_ns("microwaves"), 0)
    whole = [wait(max(spin.rest_ns, earliest_ns + guard_ns)), *steps, wait(lead_ns + guard_ns)]
    lit_ns = 0.0
    for start_ns, end_ns in gates_ns:
        whole += [laser(start_ns - lit_ns), pulse(end_ns - start_ns, "laser", "gate")]
        lit_ns = end_ns
    whole.append(laser(max(wiring.on_grain(spin.laser_ns) - lit_ns, 0)))
    return _as_levels(_timed(whole, spin, wiring), wiring)


def _timed(steps: Steps, spin: Spin, wiring: Wiring) -> list[tuple[int, Step]]:
    """Each step that lasts at all, with its length in ticks."""

    def ticks(step: Step, more_turns: int = 0) -> int:
        ns = spin.rotation_ns(step.quarter_turns + more_turns) if step.quarter_turns else step.ns
        return round(ns / wiring.tick_ns)

    timed = []
    for index, step in enumerate(steps):
        length = ticks(step)
        if step.between_centres:
            beside = [ticks(each) for each in (steps[index - 1], steps[index + 1]) if each.channels]
            if (length := round(step.ns / wiring.tick_ns - sum(beside) / 2)) < 0:
                raise ValueError(f"a spacing of {step.ns:g} ns leaves no room for its pulses")
        elif step.quarter_turns and step.phase[0] == "-" and "phase_180" not in wiring.lines:
            length = ticks(step, 2 * (step.quarter_turns % 2))
            step = replace(step, phase=step.phase[1:])
        if length:
            timed.append((length, step))
    return timed


def _as_levels(timed: list[tuple[int, Step]], wiring: Wiring) -> Shot:
    toggles: dict[int, int] = defaultdict(int)
    early = {each: round(wiring.delay_ns(each) / wiring.tick_ns) for each in wiring.lines}

    def toggle(time: int, channels: tuple[str, ...]) -> None:
        for channel in channels:
            bit = wiring.levels(channel)
            toggles[time - early[channel]] ^= bit

    now, pulse_ended, phase = 0, early["microwaves"], "x"
    for length, step in timed:
        if "microwaves" in step.channels:
            if step.phase != phase:  # Midway between pulses, so that it has time to settle.
                half_gap = (now - pulse_ended) // 2
                turning = now - half_gap * (half_gap >= wiring.shortest_ticks)
                toggle(turning, PHASE_LINES[phase] + PHASE_LINES[step.phase])
            pulse_ended, phase = now + length, step.phase
        toggle(now, step.channels)
        toggle(now := now + length, step.channels)
    toggles[now] ^= wiring.levels(*PHASE_LINES[phase])

    ticks, levels, level = [], [], 0
    for start, end in pairwise(sorted({0, now, *(time for time in toggles if toggles[time])})):
        level ^= toggles[start]
        ticks.append(end - start)
        levels.append(level)
    if min(ticks) < wiring.shortest_ticks:
        raise ValueError(
            f"two edges are {min(ticks) * wiring.tick_ns:g} ns apart, and the generator's "
            f"shortest step is {wiring.shortest_ns:g} ns"
        )
    if max(ticks) * wiring.tick_ns > LONGEST_STEP_NS:
        raise ValueError(f"a step is longer than {LONGEST_STEP_NS / 1e9:g} s")
    return Shot(tuple(ticks), tuple(levels))
