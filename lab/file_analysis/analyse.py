"""Read a file and give it the analysis that suits what it holds."""

from dataclasses import dataclass, field, replace
from itertools import permutations
from pathlib import Path

import numpy as np

from ...files import AmbiguousSignalError, Cube, Hints, Record, Series, Spectrum, read_measurement
from ...files.channels import MAX_CHANNELS
from ...files.measurements import Pulsed
from ...files.noise import share_noise
from ...models.opm.scope import OpmScale, RecordedNoise, RecordedSweep, analyse_record
from ...models.spectrum import SpectrumFit, fit_spectrum
from .pulsed import PulsedResult, PulsedRows, analyse_rows, as_rows
from .spectra import (
    CubeResult,
    SeriesResult,
    SpectrumResult,
    analyse_cube,
    analyse_spectrum,
    averaged,
    spectra_of,
)

#: What one run is made of, and its result.
Part = Spectrum | Cube | Record | PulsedRows
PartResult = SpectrumResult | CubeResult | RecordedSweep | RecordedNoise | PulsedResult
Measurement = Part | Series
Result = PartResult | SeriesResult


@dataclass(frozen=True)
class Options:
    """How to read a file and how to fit it."""

    hints: Hints = field(default_factory=Hints)
    scale: OpmScale = field(default_factory=OpmScale)
    lines: int | None = None
    row: int | None = None
    exponent: float | None = None


def read(path: Path, options: Options) -> Measurement:
    """The file's measurement. Where names do not say which array is the signal, the data may."""
    hints = options.hints if options.row is None else replace(options.hints, average=False)
    try:
        measurement = read_measurement(path, hints)
    except AmbiguousSignalError as doubt:
        measurement = _clearest(path, hints, doubt)
    if isinstance(measurement, Pulsed):
        measurement = as_rows(measurement, hints.sweep_ns, options.exponent)
    if options.row is None:
        return measurement
    if not isinstance(measurement, Series):
        raise ValueError("--row is for files that hold spectra")
    return measurement.row(options.row)


def _clearest(path: Path, hints: Hints, doubt: AmbiguousSignalError) -> Measurement:
    """The array with the best-defined resonances, if no other shows different ones."""
    if len(doubt.choices) > MAX_CHANNELS:
        raise doubt
    read = [read_measurement(path, replace(hints, column=label)) for label in doubt.choices]
    spectra = [each for each in read if isinstance(each, Spectrum)]
    if len(spectra) < len(read):
        raise doubt
    fits = {spectrum: fit_spectrum(*averaged(spectrum)) for spectrum in spectra}
    if len(spectra) == 2 and share_noise(*(each.sweeps for each in spectra)):
        for label, reference in permutations(doubt.choices):
            ratio = read_measurement(path, replace(hints, column=label, reference=reference))
            if (
                isinstance(ratio, Spectrum)
                and (fit := fit_spectrum(*averaged(ratio))).kind == "dips"
            ):
                fits[ratio] = fit
    found = {spectrum: fit for spectrum, fit in fits.items() if fit.ok}
    clarity = {each: np.sum(fit.amplitudes**2) / fit.noise**2 for each, fit in found.items()}
    best = max(found, key=clarity.__getitem__, default=spectra[0])
    if not all(_shows_only_lines_of(fit, fits[best]) for fit in found.values()):
        raise doubt
    best.notes.append(f"the clearest of {len(spectra)} possible signals")
    return best


def _shows_only_lines_of(fit: SpectrumFit, best: SpectrumFit) -> bool:
    distances_mhz = np.abs(fit.centres_mhz[:, None] - best.centres_mhz).min(axis=1)
    return bool(
        np.all(distances_mhz < np.minimum(fit.fwhm_mhz / 4, 0.5) + 4 * fit.centre_errors_mhz)
    )


def analyse(measurement: Measurement, options: Options, maps: Path | None = None) -> Result:
    """Fit a measurement. A camera cube's maps are saved to `maps`."""
    if maps is not None and not isinstance(measurement, Cube):
        raise ValueError("--maps is for camera cubes")
    match measurement:
        case Spectrum():
            return analyse_spectrum(measurement, options.lines)
        case Series():
            results = [analyse_spectrum(each, options.lines) for each in spectra_of(measurement)]
            return SeriesResult(results, measurement.settings)
        case Cube():
            return analyse_cube(measurement, options.lines, maps)
        case PulsedRows():
            return analyse_rows(measurement)
        case Record():
            time_s, channels, units = measurement.time_s, measurement.channels, measurement.units
            return analyse_record(time_s, channels, units, options.scale, measurement.signal)
