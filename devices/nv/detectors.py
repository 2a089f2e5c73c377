"""The role of whatever detects the diamond's fluorescence."""

from typing import Any

from ..bench import Bench
from ..detector import Detector
from ..roles import Entry


class DetectorSettings(Entry):
    """The role of `[nv.detector]`."""

    @classmethod
    def implied(cls, table: dict[str, Any]) -> dict[str, Any]:
        return table | {"model": "own" if "device" in table else "ni-photodiode"}

    @property
    def triggering_daq(self) -> str | None:
        """The NI device whose counter can step the source in time with this detector."""
        return None

    def connect(self, bench: Bench, name: str) -> Detector:
        """The detector, not yet acquiring."""
        raise NotImplementedError
