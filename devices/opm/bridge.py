"""The heater's full bridge, driven by two counters, and the thermocouple beside it."""

from contextlib import ExitStack

import numpy as np

from ..drivers.daq import READ_MARGIN_S, TIMEBASE_HZ, Daq
from .settings import BridgeSettings, ThermocoupleSettings

_SHORTEST_DELAY_TICKS = 2
# A tenth of a second holds whole cycles of both 50 Hz and 60 Hz mains.
_THERMOCOUPLE_RATE_HZ, _THERMOCOUPLE_SAMPLES = 1000.0, 100


class Bridge:
    """Two square waves whose phase difference sets the power: none at 0°, all of it at 180°.

    They come in bursts that the hardware ends, so heating stops if this process dies. No burst
    is ever cut short: software would stop one leg first, and put a direct current through the
    heater until it had stopped the other.
    """

    def __init__(self, name: str, daq: Daq, settings: BridgeSettings) -> None:
        self._name, self._daq, self._counters = name, daq, settings.counters
        self._half_ticks = round(TIMEBASE_HZ / settings.carrier_hz / 2)
        self.carrier_hz = TIMEBASE_HZ / (2 * self._half_ticks)
        self._burst = ExitStack()

    def heat(self, power: float, seconds: float) -> None:
        """Once the last burst has ended, start another at this fraction of full power."""
        self.finish()
        delay_ticks = round(min(power, 1.0) * self._half_ticks)
        if delay_ticks < _SHORTEST_DELAY_TICKS:
            return
        daq, (first, second) = self._daq, self._counters
        with ExitStack() as burst:
            leading, lagging = (burst.enter_context(daq.task(self._name)) for _ in range(2))
            legs = (leading, first, _SHORTEST_DELAY_TICKS), (lagging, second, delay_ticks)
            for task, counter, ticks in legs:
                task.co_channels.add_co_pulse_chan_ticks(
                    daq.channel(counter),
                    daq.terminal("100MHzTimebase"),
                    initial_delay=ticks,
                    low_ticks=self._half_ticks,
                    high_ticks=self._half_ticks,
                )
                task.timing.cfg_implicit_timing(samps_per_chan=round(seconds * self.carrier_hz))
            trigger = daq.terminal(f"{first.capitalize()}InternalOutput")
            lagging.triggers.start_trigger.cfg_dig_edge_start_trig(trigger)
            lagging.start()
            leading.start()
            burst.callback(lagging.wait_until_done, seconds + READ_MARGIN_S)
            self._burst = burst.pop_all()

    def finish(self) -> None:
        """Wait for the burst to end, and let go of the counters."""
        self._burst.close()


def thermocouple_c(daq: Daq, settings: ThermocoupleSettings) -> float:
    """Read the thermocouple. NaN means that its amplifier is at the end of the input's range."""
    from nidaqmx.stream_readers import AnalogSingleChannelReader

    with daq.task("thermocouple") as task:
        reach_v = settings.range_v
        daq.add_input(task, settings.channel, reach_v, settings.terminals)
        task.timing.cfg_samp_clk_timing(_THERMOCOUPLE_RATE_HZ, samps_per_chan=_THERMOCOUPLE_SAMPLES)
        samples = np.empty(_THERMOCOUPLE_SAMPLES)
        reader = AnalogSingleChannelReader(task.in_stream)
        reader.read_many_sample(samples, samples.size, READ_MARGIN_S)
    volts = samples.mean()
    if abs(volts) > 0.99 * reach_v:
        return np.nan
    return float(np.polynomial.polynomial.polyval(volts, settings.polynomial_c))
