"""What is known of one spin, and how it is read out."""

import json
import math
import os
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

from ..annotations import checked
from ..drafts import write_atomically

_SHORTEST_LASER_NS = 500


@dataclass(frozen=True)
class Spin:
    """What `calibrate_spin` finds, and the pulsed plans use. None stands for not known.

    Parameters
    ----------
    freq_mhz
        The resonance.
    power_dbm, pi_ns, half_pi_ns
        The source's power, and the pulses at that power. Without `half_pi_ns` it is half of π.
    laser_delay_ns
        From the laser's line to its light, in place of the rig file's `delays_ns.laser`.
    readout_start_ns, readout_ns
        The window that is counted, from the arrival of the light.
    laser_ns
        The pulse that reads the spin and prepares it again. Its second half is the reference.
    rest_ns
        The darkness after that pulse, in which the singlet state empties.
    counts_per_s
        Its brightness in focus. Plans refocus when it falls below this.
    """

    freq_mhz: float | None = None
    power_dbm: float | None = None
    pi_ns: float | None = None
    half_pi_ns: float | None = None
    laser_delay_ns: float | None = None
    readout_start_ns: float = 0.0
    readout_ns: float = 300.0
    laser_ns: float = 3000.0
    rest_ns: float = 1000.0
    counts_per_s: float | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if not abs(value := checked(f"the spin's {name}", value, float)) < 1e11:
                raise ValueError(f"the spin's {name} must be a sensible number, not {value!r}")
            may_be_zero = name in ("laser_delay_ns", "readout_start_ns")
            if name != "power_dbm" and (value < 0 or (value == 0 and not may_be_zero)):
                raise ValueError(f"the spin's {name} must be positive, not {value!r}")
        if self.laser_ns < _SHORTEST_LASER_NS:
            raise ValueError(f"the spin's laser_ns must be at least {_SHORTEST_LASER_NS}")
        if self.readout_start_ns + self.readout_ns > 0.45 * self.laser_ns:
            raise ValueError("the readout window must end within the first 45 % of laser_ns")

    def changed(self, **values: Any) -> Self:
        """A copy with these values. Pulses that a new power or π pulse outdates are dropped."""
        known = [field.name for field in fields(self)]
        if unknown := values.keys() - known:
            raise ValueError(f"a spin has no {min(unknown)}, only {', '.join(known)}")
        if self.power_dbm is not None and values.get("power_dbm", self.power_dbm) != self.power_dbm:
            values = {"pi_ns": None} | values
        return replace(self, **({"half_pi_ns": None} if "pi_ns" in values else {}) | values)

    @property
    def resonance_mhz(self) -> float:
        """`freq_mhz`, which has to be known."""
        if self.freq_mhz is None:
            raise ValueError("the resonance is not known: run calibrate_spin, or give freq_mhz")
        return self.freq_mhz

    def detuned(self, by_mhz: float) -> Self:
        """A copy that is driven this far above its resonance."""
        return self.changed(freq_mhz=self.resonance_mhz + by_mhz)

    def with_pi(self, pi_ns: float | None, power_dbm: float | None) -> Self:
        """A copy with another π pulse. Given its length or its power, the other is scaled."""
        if pi_ns is not None and power_dbm is not None:
            return self.changed(pi_ns=pi_ns, power_dbm=power_dbm)
        if pi_ns is None and power_dbm is None:
            return self
        if self.power_dbm is None:
            raise ValueError("the spin's power is not known: give both pi_ns and power_dbm")
        lost_ns = self.rotation_ns(0)
        turning_ns = self.rotation_ns(2) - lost_ns
        if pi_ns is None:
            pi_ns = lost_ns + turning_ns * 10 ** ((self.power_dbm - (power_dbm or 0)) / 20)
        elif max(lost_ns, 0) < pi_ns < math.inf:
            power_dbm = self.power_dbm + 20 * math.log10(turning_ns / (pi_ns - lost_ns))
        else:
            raise ValueError(f"pi_ns must be finite and over {max(lost_ns, 0):g}, not {pi_ns!r}")
        return self.changed(pi_ns=pi_ns, power_dbm=power_dbm)

    def rotation_ns(self, quarter_turns: int) -> float:
        """The length of a pulse that turns it by this many times π/2."""
        if self.pi_ns is None:
            raise ValueError("the π pulse is not known: run calibrate_spin, or set spin's pi_ns")
        quarter_ns = self.pi_ns - (self.half_pi_ns or self.pi_ns / 2)
        return self.pi_ns + (quarter_turns - 2) * quarter_ns

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON, for `spin = "FILE"` in the rig file's `[nv]` table.

        Parameters
        ----------
        path
            The file to write.
        """
        write_atomically(path, json.dumps(asdict(self), indent=2).encode())
