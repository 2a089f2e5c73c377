"""A lab's own ophyd or ophyd-async device as the NV rig's detector."""

from ..bench import Bench
from ..nv.detectors import DetectorSettings
from ..own import OwnDetectorDevice, OwnEntry
from ..settings import OwnDetector


class OwnNvDetector(OwnEntry, DetectorSettings, OwnDetector):
    def connect(self, bench: Bench, name: str) -> OwnDetectorDevice:
        return OwnDetectorDevice(self, name=name, clock=bench.clock)
