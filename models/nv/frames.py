"""From the camera frames of repeated sweeps to maps of the field."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from .. import nv, spectrum
from ..formatting import Result
from ..results import Quantity
from .cube import CubeMaps, fit_cube
from .fitting.verdict import NO_DATA, NO_RESONANCE, UNCERTAIN
from .hamiltonian import GAMMA_MHZ_PER_MT
from .motion import held_still

_BATCH_PIXELS = 4_000_000
# The light's drift is a line with a bend every so many frames, and with no more bends than this.
FRAMES_TO_A_BEND, MOST_BENDS = 32, 100
# The field may move by so many of a pixel's errors. It is watched at these percentiles of the view.
MOST_MOVED_SIGMAS, _PATCHES = 4.0, (17, 52, 83)


class AveragedFrames:
    """A cube `(frequency, y, x)` that reads and averages frames `(frame, y, x)` only when sliced.

    With `references`, frames taken with the microwaves off, the cube is the ratio to them.
    Otherwise `remove_drift` can take the place of those.
    """

    ndim = 3
    dtype = np.dtype(np.float32)

    def __init__(self, freq_mhz: ArrayLike, frames: Any, references: Any = None) -> None:
        self.freq_mhz, self._which = np.unique(
            np.asarray(freq_mhz, float).round(6), return_inverse=True
        )
        #: How many frames there are of each frequency.
        self.counts = np.bincount(self._which)
        self._frames, self._references = frames, references
        self._gains = np.ones(len(self._which), np.float32)
        self.shape = (len(self.freq_mhz), *frames.shape[1:])

    def __getitem__(self, index: Any) -> np.ndarray:
        frequencies, *pixels = np.index_exp[index]
        cube = self._mean(self._frames, pixels)
        if self._references is not None:
            undriven = self._mean(self._references, pixels)
            cube = np.divide(cube, undriven, out=np.full_like(cube, np.nan), where=undriven > 0)
        return cube[frequencies]

    def saturated(self, full_scale: float) -> np.ndarray:
        """The pixels `(y, x)` that reached full scale in any frame."""
        reached = np.zeros(self.shape[1:], bool)
        for frames in (self._frames, self._references):
            if frames is not None:
                for batch in self._batches(reached.size):
                    reached |= np.max(frames[batch], axis=0) >= full_scale
        return reached

    def remove_drift(self, bad: np.ndarray) -> None:
        """Divide by the slow change of the light, which frames at the same frequency show.

        The `bad` pixels `(y, x)` are not looked at.
        """
        if self._references is not None or bad.all():
            return
        batches = (self._frames[batch] for batch in self._batches(bad.size))
        light = np.concatenate([each.mean(axis=(1, 2), where=~bad) for each in batches])
        if np.all(light > 0):
            self._gains = np.exp(-_slow_part(np.log(light), self._which)).astype(np.float32)

    def moved_ut(self, maps: CubeMaps) -> float:
        """How far the lines of a few patches moved meanwhile, over γ; zero if it does not show."""
        places, moves_mhz2 = np.argwhere(maps.ok), []
        if self.counts.max() < 2 or not len(places):
            return 0.0
        freq_mhz = self.freq_mhz[self._which]
        count, direction = len(freq_mhz), np.sign(np.gradient(freq_mhz))
        fit = nv.estimate_field if "field_mt" in maps.given else spectrum.fit_spectrum
        for place in places[np.array(_PATCHES) * len(places) // 100]:
            patch = np.s_[:count, *(slice(max(at - 2, 0), at + 3) for at in place)]
            light = self._gains * self._frames[patch].mean(axis=(1, 2))
            if self._references is not None:
                light /= np.maximum(self._references[patch].mean(axis=(1, 2)), 1)
            # Lines that moved far fit badly, but well enough to show the move.
            found = cast(Any, replace(fit(freq_mhz, light), ok=True))
            if np.isfinite(found.centre_errors_mhz).all() and len(found.centres_mhz):
                held = held_still(found, np.array([freq_mhz, light, direction]))
                moves_mhz2.append(np.max(held.centre_errors_mhz**2 - found.centre_errors_mhz**2))
        return 1e3 * float(np.median(moves_mhz2 or 0)) ** 0.5 / GAMMA_MHZ_PER_MT

    def _mean(self, frames: Any, pixels: list[Any]) -> np.ndarray:
        total = np.zeros((self.shape[0], *np.shape(frames[0, *pixels])), np.float32)
        for batch in self._batches(total[0].size):
            taken = self._which[batch], self._gains[batch], frames[batch, *pixels]
            for which, gain, frame in zip(*taken, strict=True):
                total[which] += gain * frame
        return (total.T / self.counts.astype(np.float32)).T

    def _batches(self, pixels: int) -> list[slice]:
        count, size = len(self._which), max(_BATCH_PIXELS // max(pixels, 1), 1)
        return [slice(first, min(first + size, count)) for first in range(0, count, size)]


def _slow_part(values: np.ndarray, which: np.ndarray) -> np.ndarray:
    """The smooth curve in time that best explains how values differ within each group `which`."""
    bends = min(len(values) // FRAMES_TO_A_BEND, MOST_BENDS) + 2
    places = np.linspace(0, bends - 1, len(values))
    hats = np.clip(1 - np.abs(places[:, None] - np.arange(bends)), 0, None)
    sums = np.zeros((which.max() + 1, bends))
    np.add.at(sums, which, hats)
    within = hats - (sums / np.bincount(which)[:, None])[which]
    # Where no frequency repeats, the curve runs straight on.
    bending = np.diff(np.eye(bends), 2, axis=0)
    normal = within.T @ within + 0.1 * bending.T @ bending + 1e-6 * np.eye(bends)
    curve = hats @ np.linalg.solve(normal, within.T @ values.astype(float))
    return curve - curve.mean()


@dataclass(frozen=True, eq=False)
class WidefieldResult(Result):
    """What a wide-field scan found.

    Attributes
    ----------
    trusted_pixels
        How many pixels are ok.
    saturated_pixels
        How many reached the camera's full scale.
    median_error_ut
        The median pixel's largest error.
    moved_ut
        How far the lines moved during the run, as a field. The maps hold about their mean.
    sample_rms_ut
        How much the field varies across the view, beyond its noise.
    maps_file
        The name of the maps' file, which lies beside the frames'.
    maps
        The fit of every pixel.
    """

    ok: bool
    reason: str
    trusted_pixels: int
    saturated_pixels: int
    median_error_ut: Annotated[float, Quantity("median pixel's error")]
    moved_ut: Annotated[float, Quantity("field's drift")]
    sample_rms_ut: Annotated[float, Quantity("sample's RMS field")]
    maps_file: Annotated[str, Quantity(show=False, asset=True)]
    maps: Annotated[CubeMaps, Quantity(store=False)]

    @property
    def overview(self) -> Annotated[str, Quantity("maps")]:
        """The maps in a few words."""
        return self.maps.summary()

    def summary(self) -> str:
        """One line, with units."""
        saturated = f"; {self.saturated_pixels} saturated" if self.saturated_pixels else ""
        advice = self.reason.removeprefix(self.maps.reason).lstrip("; ")
        return self.overview + saturated + (advice and f"; {advice}")


def analyse_frames(
    freq_mhz: ArrayLike,
    frames: Any,
    references: Any,
    full_scale: float | None,
    out: Path | None = None,
    remove_drift: bool = False,
    **options: Any,
) -> WidefieldResult:
    """Fit every pixel of frames taken at `freq_mhz`, one each. `options` go to `fit_cube`.

    A pixel is saturated at `full_scale`, which is by default the most that the frames can hold.
    """
    if full_scale is None:
        full_scale = np.iinfo(frames.dtype).max if frames.dtype.kind in "iu" else np.inf
    cube = AveragedFrames(freq_mhz, frames, references)
    saturated = cube.saturated(full_scale)
    if remove_drift:
        cube.remove_drift(saturated)
    maps = fit_cube(cube.freq_mhz, cube, bad=saturated, averages=cube.counts, out=out, **options)
    trusted, error_ut, moved_ut = int(maps.ok.sum()), median_error_ut(maps), cube.moved_ut(maps)
    reason, variance_ut2 = "", np.nan
    if trusted <= saturated.size / 2:
        reason = maps.reason or f"only {trusted} of {saturated.size} pixels can be trusted"
        if saturated.mean() >= 0.1:  # They may be all of those that are lit.
            reason = f"{saturated.mean():.0%} of the pixels are saturated: shorten the exposure"
        elif np.mean(np.isin(maps.verdict, (NO_RESONANCE, UNCERTAIN))) > 0.5:
            reason += "; if they are faint, take more sweeps or raise `binning` or the power"
    elif moved_ut > MOST_MOVED_SIGMAS * error_ut:
        reason = f"the field moved by about {moved_ut:.0f} µT meanwhile: the maps hold its mean"
    elif {"field_mt", "projection_mt"} & {*maps.given}:
        variance_ut2 = maps.sample_field_ut[..., maps.ok].var(axis=-1).sum()
        variance_ut2 -= np.sum(_errors_ut(maps)[:, maps.ok] ** 2) / trusted
    rms_ut = float(np.sqrt(np.maximum(variance_ut2, 0)))
    figures = trusted, int(saturated.sum()), error_ut, moved_ut, rms_ut
    return WidefieldResult(not reason, reason, *figures, out.name if out else "", maps)


def median_error_ut(maps: CubeMaps) -> float:
    """The median pixel's largest 1σ error, of those that show lines; infinite unless it is ok.

    Without the vector field, it is the error of the mean of the lines, over γ.
    """
    if not maps.ok.any():
        return np.inf
    shows_lines = ~np.isin(maps.verdict, (NO_DATA, NO_RESONANCE))
    return float(np.median(np.where(maps.ok, _errors_ut(maps).max(axis=0), np.inf)[shows_lines]))


def _errors_ut(maps: CubeMaps) -> np.ndarray:
    if "field_mt" in maps.given:
        return 1e3 * maps.field_errors_mt
    errors_mhz = np.linalg.norm(maps.centre_errors_mhz, axis=0, keepdims=True)
    return 1e3 * errors_mhz / len(maps.centres_mhz) / GAMMA_MHZ_PER_MT
