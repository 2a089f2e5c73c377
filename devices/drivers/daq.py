"""An NI X Series device such as the USB-6366, through nidaqmx."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..errors import InstrumentError, errors_naming

if TYPE_CHECKING:
    import nidaqmx

TIMEBASE_HZ = 100e6
OUTPUT_RANGE_V = 10.0
#: Allowed beyond a record's own length before a read counts as hung.
READ_MARGIN_S = 5.0
#: Nothing can cancel a read, so a longer record is read in parts.
LONGEST_READ_S = 1.0
#: The shortest part of a counter's pulse.
FEWEST_TICKS = 2
#: For `spinsky doctor`, by a phrase of the error.
ADVICE = {
    "installation of NI-DAQmx": "install NI's driver (`nidaqmx installdriver`)",
    "-200220": "look up the device's name in NI MAX",
    "-200170": "this device has no such channel; a USB-6366 has only ao0 and ao1",
}

#: What an analog input is measured against. None is NI's own choice: differential for ai0 to ai7,
#: and referenced single-ended for ai8 to ai15.
Terminals = Literal["differential", "rse", "nrse"] | None
_NI_TERMINALS = {None: "DEFAULT", "differential": "DIFF", "rse": "RSE", "nrse": "NRSE"}


class Daq:
    """Makes tasks on one device, and turns NI's errors into ours."""

    def __init__(self, device: str, new_task: Callable[[], "nidaqmx.Task"]) -> None:
        self.device = device
        self.new_task = new_task
        self._writing = threading.RLock()
        self._outputs: dict[str, nidaqmx.Task] = {}

    def channel(self, name: str) -> str:
        """The full name of a channel such as `ai0`."""
        return f"{self.device}/{name}"

    def terminal(self, name: str) -> str:
        """The full name of a terminal such as `ai/StartTrigger`."""
        return f"/{self.device}/{name}"

    def errors_naming(self, instrument: str) -> AbstractContextManager[None]:
        """Report nidaqmx's errors as those of `instrument`."""
        from nidaqmx.errors import Error

        return errors_naming(f"{instrument} on {self.device}", Error)

    @contextmanager
    def task(self, instrument: str) -> Iterator["nidaqmx.Task"]:
        """A task that is closed on the way out."""
        with self.errors_naming(instrument), self.new_task() as task:
            yield task

    def add_input(
        self, task: "nidaqmx.Task", channel: str, range_v: float, terminals: Terminals
    ) -> str:
        """Add an analog input to a task. Gives the terminals that NI's driver took."""
        from nidaqmx.constants import TerminalConfiguration

        added = task.ai_channels.add_ai_voltage_chan(
            self.channel(channel),
            terminal_config=TerminalConfiguration[_NI_TERMINALS[terminals]],
            min_val=-range_v,
            max_val=range_v,
        )
        taken = added.ai_term_cfg.name
        return next((str(key) for key, name in _NI_TERMINALS.items() if name == taken), taken)

    def identify(self, instrument: str, channel: str, terminals: Terminals = None) -> str:
        """The product's name. `channel` is checked for existence, but not started."""
        with self.task(instrument) as task:
            found = self.channel(channel)
            if channel.startswith("ao"):
                task.ao_channels.add_ao_voltage_chan(found)
            elif channel.startswith("ctr"):
                task.ci_channels.add_ci_count_edges_chan(found)
            else:
                found += f" ({self.add_input(task, channel, OUTPUT_RANGE_V, terminals)})"
            return f"NI {task.devices[0].product_type}, {found}"

    def held_volts(self, instrument: str, channel: str) -> float:
        """Measure an analog output, which keeps its voltage between programs."""
        with self.task(instrument) as task:
            self.add_input(task, f"_{channel}_vs_aognd", OUTPUT_RANGE_V, "differential")
            return float(np.mean(task.read(10)))  # pyright: ignore[reportCallIssue, reportArgumentType]

    def write_volts(self, instrument: str, channel: str, volts: float, keep: bool = False) -> None:
        """Hold an analog output at a voltage. With `keep`, its task stays, for quick changes."""
        if not abs(volts) <= OUTPUT_RANGE_V:
            raise ValueError(f"{instrument}: {volts} V is beyond the range of {channel}")
        with self._writing, self.errors_naming(instrument), ExitStack() as closing:
            kept = self._outputs.pop(channel, None)
            task = closing.enter_context(self.new_task() if kept is None else kept)
            if kept is None:
                task.ao_channels.add_ao_voltage_chan(self.channel(channel))
                if keep:
                    task.start()
            task.write(float(volts))
            if keep:
                self._outputs[channel] = task
                closing.pop_all()

    def close(self) -> None:
        """Let go of the outputs, which hold their voltages."""
        while self._outputs:
            with self.errors_naming("an output"):
                self._outputs.popitem()[1].close()


class KeptTask:
    """A task that stays committed, since it restarts far faster than a new one is made.

    `configure(task, *settings)` sets it up, and is called again only for other settings.
    """

    def __init__(self, daq: Daq, instrument: str, configure: Callable[..., None]) -> None:
        self._daq, self._instrument, self._configure = daq, instrument, configure
        self._task: nidaqmx.Task | None = None
        self.settings: tuple[Any, ...] | None = None

    def commit(self, *settings: Any) -> "nidaqmx.Task":
        """The task, ready to start."""
        from nidaqmx.constants import TaskMode

        if self._task is None or settings != self.settings:
            self.close()
            with self._daq.errors_naming(self._instrument):
                self._task = self._daq.new_task()
                self._configure(self._task, *settings)
                self._task.control(TaskMode.TASK_COMMIT)
            self.settings = settings
        return self._task

    @contextmanager
    def running(self, *settings: Any) -> Iterator["nidaqmx.Task"]:
        """Start it, and stop it on the way out."""
        try:
            with self._daq.errors_naming(self._instrument):
                (task := self.commit(*settings)).start()
                yield task
                task.stop()
        except BaseException:
            self.close()  # Stopping early would warn, and a retry is best made on a new task.
            raise

    def close(self) -> None:
        """Let go of its channels."""
        task, self._task, self.settings = self._task, None, None
        if task is not None:
            with self._daq.errors_naming(self._instrument):
                task.close()


def check_range(instrument: str, volts: NDArray[np.float64], range_v: float) -> None:
    """Raise if an analog input has reached the end of its range."""
    if np.abs(volts).max() >= 0.9999 * range_v:
        raise InstrumentError(
            f"{instrument}: the signal is beyond the ±{range_v} V input range. Raise `range_v`; "
            'or if it drifted there and is wired to AI GND, set `terminals = "rse"`'
        )
