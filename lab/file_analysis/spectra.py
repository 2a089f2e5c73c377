"""Results for ODMR files: the free lines, and the field if they determine one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...files import Cube, Series, Spectrum
from ...files.axis import TAKEN_AS_GHZ
from ...models.nv.hamiltonian import D_MHZ
from ...models.nv.sweeps import RasterResult, analyse_raster, average_points, raster_result
from ...models.spectrum import SpectrumFit

if TYPE_CHECKING:
    from ...models.nv.frames import WidefieldResult

MAX_SPECTRA = 2000
# Oscillators tune by some 100 MHz a volt, so volts that are taken for GHz widen lines tenfold.
WIDE_MHZ, SURVEY_MHZ = 25, 450


def refusal(reason: str) -> dict[str, Any]:
    """The JSON keys that every answer has, for an answer with no resonances."""
    empty = {"centres_mhz": [], "centre_errors_mhz": [], "field_mt": None}
    return {"ok": False, "reason": reason} | empty


@dataclass(frozen=True)
class SpectrumResult:
    """A file's `raster` result as `spinsky fit` shows it: the lines first, then any field."""

    raster: RasterResult

    @property
    def lines(self) -> SpectrumFit:
        return self.raster.lines

    @property
    def field(self) -> RasterResult | None:
        return self.raster if self.raster.ok else None

    @property
    def field_reason(self) -> str:
        return self.raster.reason and (self.lines.reason or self.raster.reason)

    def summary(self) -> str:
        if not (self.lines.ok or self.field):
            return self.lines.summary()
        field = self.field.summary() if self.field else f"No field: {self.field_reason}"
        axis = [self.raster.axis.summary()] * self.raster.axis.ok
        return "\n".join([self.lines.summary(), *axis, field])

    def to_dict(self) -> dict[str, Any]:
        lines = {key: value for key, value in vars(self.lines).items() if key[0] != "_"}
        if self.raster.axis.ok:
            lines["axis"] = vars(self.raster.axis)
        if self.field is None:
            return lines | {"field_mt": None, "field_reason": self.field_reason}
        names = (
            "field_mt field_errors_mt magnitude_mt magnitude_error_mt symmetry d_mhz d_error_mhz"
        )
        field = {name: getattr(self.field, name) for name in names.split()}
        return lines | field | {"field_centres_mhz": self.field.centres_mhz, "field_reason": ""}


def averaged(spectrum: Spectrum) -> tuple[np.ndarray, np.ndarray]:
    """The distinct frequencies and the mean signal at each."""
    return average_points(*np.broadcast_arrays(spectrum.freq_mhz, spectrum.sweeps))


def _may_be_volts(fit: SpectrumFit, freq_mhz: np.ndarray) -> bool:
    """Whether a broad sweep's lines are all below D, or off it and as wide as volts make them."""
    if not fit.ok or np.nanmax(freq_mhz) - np.nanmin(freq_mhz) < SURVEY_MHZ:
        return False
    is_off = abs(fit.centres_mhz.mean() - D_MHZ) > WIDE_MHZ
    return is_off and (fit.centres_mhz.max() < D_MHZ or np.median(fit.fwhm_mhz) > WIDE_MHZ)


def analyse_spectrum(spectrum: Spectrum, lines: int | None = None) -> SpectrumResult:
    """The lines and field of a file's sweeps."""
    freq_mhz, signal = map(np.ravel, np.broadcast_arrays(spectrum.freq_mhz, spectrum.sweeps))
    raster = analyse_raster(freq_mhz, signal, lines=lines)
    if TAKEN_AS_GHZ in spectrum.notes and not raster.ok and _may_be_volts(raster.lines, freq_mhz):
        reason = (
            "the swept column has no name, and as GHz it gives lines unlike those of NV centres, "
            "so it may be a tuning voltage; give --unit GHz or --sweep-mhz"
        )
        raster = raster_result(raster, replace(raster.lines, ok=False, reason=reason), freq_mhz)
    return SpectrumResult(raster)


@dataclass(frozen=True)
class SeriesResult:
    """One result for each of a file's different spectra."""

    results: list[SpectrumResult]
    settings: dict[str, np.ndarray]

    def summary(self) -> str:
        lines = [f"{len(self.results)} different spectra"]
        for row, result in enumerate(self.results):
            settings = "".join(f", {key} {each[row]:.6g}" for key, each in self.settings.items())
            found = " ".join(f"{centre:.1f}" for centre in result.lines.centres_mhz) + " MHz"
            field = f"; |B| = {result.field.magnitude_mt:.3f} mT" if result.field else ""
            lines.append(f"row {row}{settings}: {result.lines.reason or found}{field}")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        spectra = [
            {"row": row, "settings": {key: each[row] for key, each in self.settings.items()}}
            | result.to_dict()
            for row, result in enumerate(self.results)
        ]
        reason = (
            f"the file holds {len(spectra)} different spectra, so there is no one answer: "
            "see `spectra`, or choose one with --row"
        )
        return refusal(reason) | {"spectra": spectra}


def spectra_of(series: Series) -> list[Spectrum]:
    """Every spectrum, unless they would take very long to fit."""
    count = len(series.spectra)
    if count > MAX_SPECTRA:
        raise ValueError(f"{count} spectra are more than {MAX_SPECTRA}; use --row or --average")
    return [series.row(row) for row in range(count)]


@dataclass(frozen=True)
class CubeResult:
    """The fit of the whole image's `mean` spectrum, and of each of its `pixels`."""

    mean: SpectrumResult
    pixels: "WidefieldResult"

    def summary(self) -> str:
        return f"Whole image: {self.mean.summary()}\nPixels: {self.pixels.summary()}"

    def to_dict(self) -> dict[str, Any]:
        maps = self.pixels.maps
        trusted_mhz = maps.centres_mhz[:, maps.ok]
        spread = np.percentile(trusted_mhz, [1, 99], axis=1).T if trusted_mhz.size else []
        pixels = {key: value for key, value in vars(self.pixels).items() if key != "maps"}
        pixels |= {"shape": maps.ok.shape, "centre_ranges_mhz": spread}
        return self.mean.to_dict() | {"pixels": pixels}


def analyse_cube(cube: Cube, lines: int | None = None, maps: Path | None = None) -> CubeResult:
    """Fit the mean spectrum and every pixel, saving the maps as netCDF if `maps` is given."""
    from ...models.nv.frames import analyse_frames

    frames = cube.frames
    finite = np.isfinite(frames).all(axis=0)
    mean = frames.sum(axis=(1, 2), dtype=float, where=finite) / max(finite.sum(), 1)
    spectrum = Spectrum(cube.freq_mhz, mean[None], "", metadata={}, notes=[])
    pixels = analyse_frames(cube.freq_mhz, frames, None, None, out=maps, lines=lines)
    return CubeResult(analyse_spectrum(spectrum, lines), pixels)
