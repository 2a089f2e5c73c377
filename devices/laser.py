"""What the lasers of both rigs share."""

from ophyd import Component as Cpt

from .clock import Clock
from .instrument import Instrument, Switch


class SwitchedLaser(Instrument):
    """Turns on only when `emission` is set. A plan that stages it leaves it as it found it."""

    emission = Cpt(Switch, kind="normal")

    def __init__(self, *, name: str, clock: Clock) -> None:
        super().__init__(name=name, clock=clock)
        self._we_turned_it_on = False
        self.emission.control(self._is_on, lambda on: self._turn_on() if on else self._turn_off())

    def keep(self) -> None:
        """Make the present settings the ones to come back to."""
        self.resting = self._we_turned_it_on, self._drive()

    def make_safe(self) -> None:
        resting, self.resting = self.resting, None
        if resting is None:  # No plan has it staged.
            return
        was_lit_by_us, drive = resting
        if not was_lit_by_us:
            self.shut_down()
        if self._drive() != drive:
            self._set_drive(drive)

    def shut_down(self) -> None:
        if self._we_turned_it_on:
            self._turn_off()

    def inherit(self, found: None) -> None:
        self._we_turned_it_on = True

    def _turn_on(self) -> None:
        """A subclass first checks that it may."""
        if not self._is_on():
            with self.turning_on(self._turn_off):
                self._we_turned_it_on = True
                self._emit(True)

    def _turn_off(self) -> None:
        self._emit(False)
        self._we_turned_it_on = False

    def _is_on(self) -> bool:
        raise NotImplementedError

    def _emit(self, on: bool) -> None:
        raise NotImplementedError

    def _drive(self) -> tuple[float, ...]:
        """The settings that fix its power, and its detuning if it has one."""
        raise NotImplementedError

    def _set_drive(self, drive: tuple[float, ...]) -> None:
        raise NotImplementedError
