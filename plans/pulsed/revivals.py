"""An echo's first ¹³C collapse looks like any decay, so the plans look for its revival."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...models import pulsed
from ...models.nv.hamiltonian import CARBON_MHZ_PER_MT, D_MHZ, GAMMA_MHZ_PER_MT
from ..declaring.declarations import Streams
from .experiment import Floats

# A revival is looked for up to this many decay times on, until a whole one would be so many σ.
_LATEST_REVIVAL, WHOLE_REVIVAL_SIGMAS, _REVIVED_SIGMAS = 30, 15, 5


def latest_revival_us(resonance_mhz: float) -> float:
    """The field is at least its part along the axis, so the first revival is no later than this."""
    field_mt = max(abs(resonance_mhz - D_MHZ) / GAMMA_MHZ_PER_MT, 1e-6)
    return 1.2 * 2 / (CARBON_MHZ_PER_MT * field_mt)


def unseen_us(fit: Any, rows: Mapping[str, Any], settings: Mapping[str, Any]) -> Floats:
    """Where an echo might come back unseen, if its decay were only the first collapse."""
    is_known = settings.get("revival_us") or np.isfinite(getattr(fit, "revival_us", np.nan))
    if "resonance_mhz" not in settings or not fit.ok or is_known:
        return np.empty(0)
    decay_us, latest_us = fit.time_constant_us, latest_revival_us(settings["resonance_mhz"])
    later = np.arange(2, min(latest_us / decay_us + 0.5, _LATEST_REVIVAL))
    # A sweep shows its own revivals, but an adaptive run only glances at most of its delays.
    swept = [] if "overhead_us" in settings else np.rint(rows["echo_us"] / decay_us)
    return decay_us * np.setdiff1d(later, swept)


def unless_revived(fit: Any, streams: Streams, settings: Mapping[str, Any]) -> Any:
    """The fit, or one that is not ok if its decay may be only the first collapse."""
    if getattr(fit, "revival_us", np.nan) > latest_revival_us(settings.get("resonance_mhz", 0)):
        # Even steps beat with quicker revivals. Their envelope is still the echo's.
        names = "revival_us", "revival_error_us", "field_mt", "field_error_mt"
        return replace(fit, **dict.fromkeys(names, np.nan))
    if not len(unseen_us(fit, streams["primary"], settings)):
        return fit
    if not (rows := streams.get("revivals")):
        return type(fit)(reason="it ended before ¹³C revivals had been looked for")
    later_us, means, weights = pulsed.mean_points(rows["echo_us"], rows["signal"], rows["noise"])
    revived_us = later_us[(means - fit.curve(later_us)) * np.sqrt(weights) > _REVIVED_SIGMAS]
    if not len(revived_us):
        return fit
    advice = ", and give the time between them as revival_us" * ("overhead_us" in settings)
    return type(fit)(
        reason=f"the echo collapses, and revives near {revived_us[0]:.3g} µs: "
        f"sweep hahn_echo over several revivals{advice}"
    )
