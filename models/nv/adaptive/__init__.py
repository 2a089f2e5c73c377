"""ODMR that chooses each frequency from the points before it.

``search`` is the procedure. ``hypotheses`` weighs every field in ``cells`` until one is left, and
a ``Belief`` then places the points that sharpen it. For one or two lines, or for derivatives, a
``guide`` does both. ``verdict`` judges the answer, and ``relearning`` the calibration.
"""

from .search import AdaptiveOdmr as AdaptiveOdmr
from .verdict import error_ut as error_ut
from .verdict import is_outside as is_outside
