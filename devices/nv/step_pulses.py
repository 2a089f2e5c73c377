"""The pulses that step a source through its list, and those that start a camera's frames."""

from typing import TYPE_CHECKING

from ..drivers.daq import FEWEST_TICKS, Daq, KeptTask
from .source import TriggerSettings

if TYPE_CHECKING:
    from nidaqmx import Task


def step_pulses(daq: Daq, name: str, start: str, on_fall: bool = False) -> KeptTask:
    """They wait for the terminal `start` to rise, or with `on_fall` to fall.

    Arm the source while this is running: until the counter drives it, the trigger line is low.
    """

    def configure(task: "Task", points: int, period_ticks: int, trigger: TriggerSettings) -> None:
        from nidaqmx.constants import Edge

        unneeded = int(trigger.first_pulse == "steps")
        # The SynthHD looks at the level, so a short pulse could pass while it is busy.
        ticks = period_ticks, period_ticks // 2, unneeded * period_ticks
        add_pulses(daq, trigger.counter, task, points - unneeded, *ticks)
        edge = Edge.FALLING if on_fall else Edge.RISING
        task.triggers.start_trigger.cfg_dig_edge_start_trig(daq.terminal(start), edge)

    return KeptTask(daq, name, configure)


def add_pulses(
    daq: Daq, counter: str, task: "Task", count: int, period: int, low: int, delay: int = 0
) -> None:
    """Give a task so many pulses on a line that idles high. Times are in ticks."""
    from nidaqmx.constants import Level

    task.co_channels.add_co_pulse_chan_ticks(
        daq.channel(counter),
        daq.terminal("100MHzTimebase"),
        idle_state=Level.HIGH,
        initial_delay=max(delay, FEWEST_TICKS),
        low_ticks=low,
        high_ticks=period - low,
    )
    task.timing.cfg_implicit_timing(samps_per_chan=count)
