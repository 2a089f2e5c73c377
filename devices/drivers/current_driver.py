"""Three bipolar coil currents: from the Strathclyde serial driver, or from analog outputs."""

from collections.abc import Sequence
from typing import Protocol

from ..errors import InstrumentError
from .daq import OUTPUT_RANGE_V, Daq
from .serial_link import SerialLink

BAUD = 1_000_000
_ZERO_CODE = 32768
_LAST_CODE = 65535
# Opening the port may restart the Arduino, which then takes a few seconds to answer.
_WAKE_ATTEMPTS = 4
_INPUT_OFFSET_V = 0.003  # An output that reads less is taken to be at zero.


class CurrentSource(Protocol):
    """Axes are numbered from 0."""

    @property
    def max_ma(self) -> float: ...
    def current_ma(self, axis: int) -> float: ...
    def set_current_ma(self, axis: int, current_ma: float) -> None: ...


class SerialCurrentDriver:
    """The Vernier Current Driver with its example firmware 1.1.0."""

    def __init__(self, link: SerialLink, full_scale_ma: float) -> None:
        self._link = link
        self._step_ma = full_scale_ma / _ZERO_CODE
        self.max_ma = (_LAST_CODE - _ZERO_CODE) * self._step_ma
        link.ask("<?>", "\r\n", ["#check"].index, _WAKE_ATTEMPTS)

    def identify(self) -> str:
        version = self._link.ask("<?software>", "\r\n", str).removeprefix("#")
        return f"Vernier current driver, firmware {version}"

    def current_ma(self, axis: int) -> float:
        return (self._exchange(f"<?chan {axis + 1}>", axis) - _ZERO_CODE) * self._step_ma

    def set_current_ma(self, axis: int, current_ma: float) -> None:
        # The firmware would wrap a code that is out of range to the opposite full scale.
        if not abs(current_ma) <= self.max_ma + self._step_ma / 4:
            raise ValueError(f"{self._link.label}: {current_ma} mA is beyond its full scale")
        code = _ZERO_CODE + round(current_ma / self._step_ma)
        if (echoed := self._exchange(f"<!chan {axis + 1} {code}>", axis)) != code:
            raise self._link.error(f"channel {axis + 1} went to code {echoed}, not {code}")

    def _exchange(self, request: str, axis: int) -> int:
        def code_of(reply: str) -> int:
            channel, code = reply.split()
            if channel != f"#{axis + 1}":
                raise ValueError(reply)
            return int(code)

        return self._link.ask(request, "\r\n", code_of)


class AnalogCurrentSource:
    """Voltage-programmed supplies on three analog outputs."""

    def __init__(self, name: str, daq: Daq, channels: Sequence[str], ma_per_v: float) -> None:
        self._name, self._daq, self._channels, self._ma_per_v = name, daq, channels, ma_per_v
        self.max_ma = OUTPUT_RANGE_V * abs(ma_per_v)
        self._currents_ma = [ma_per_v * self._found_volts(channel) for channel in channels]

    def _found_volts(self, channel: str) -> float:
        try:
            volts = self._daq.held_volts(self._name, channel)
        except InstrumentError:  # On a card without inputs, only a write makes it known.
            self._daq.write_volts(self._name, channel, volts := 0.0)
        return volts if abs(volts) > _INPUT_OFFSET_V else 0.0

    def current_ma(self, axis: int) -> float:
        return self._currents_ma[axis]

    def set_current_ma(self, axis: int, current_ma: float) -> None:
        volts = current_ma / self._ma_per_v
        self._daq.write_volts(self._name, self._channels[axis], volts, keep=True)
        self._currents_ma[axis] = float(current_ma)
