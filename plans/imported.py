"""The kinds of run that other tools' pulsed, confocal and OPM files become."""

from typing import Any

from ..models import pulsed
from ..models.opm.noise import BAND_HZ
from .declaring.declarations import Declaration, Streams, register


def _analyse_sweep(
    streams: Streams,
    axis: str,
    signal: Any,
    noise: Any = None,
    *,
    exponent: float | None = None,
    baseline: float | None = None,
    nitrogen: int | None = None,
) -> Any:
    known = {"exponent": exponent, "baseline": baseline, "nitrogen": nitrogen}
    return pulsed.fit_sweep(axis, streams["primary"][axis], signal, noise, **known)


def _analyse_readout(time_ns: Any, bright: Any, dark: Any) -> Any:
    return pulsed.find_readout_window(time_ns, bright, dark)


def _analyse_image(signal: Any, shape: Any, x_um: Any = None, y_um: Any = None) -> Any:
    axes = () if x_um is None else (x_um[: shape[1]], y_um[:: shape[1]])
    return pulsed.find_spots(signal.reshape(shape), *axes)


def _analyse_record(
    streams: Streams,
    channels: dict[str, Any],
    time_s: Any = None,
    signal_channel: str | None = None,
    *,
    span_nt: float | None = None,
    nt_per_volt: float | None = None,
    slope_mv_per_nt: float | None = None,
    band_hz: Any = BAND_HZ,
) -> Any:
    from ..models.opm.scope import OpmScale, analyse_record

    values = {each["label"]: streams["primary"][key] for key, each in channels.items()}
    units = {each["label"]: each["units"] for each in channels.values()}
    scale = OpmScale(span_nt, nt_per_volt, slope_mv_per_nt, tuple(band_hz))
    return analyse_record(time_s, values, units, scale, signal_channel)


KINDS = {
    kind: Declaration(kind, analyse, view)
    for kind, analyse, view in (
        ("imported_pulsed", _analyse_sweep, "PulsedPlot"),
        ("imported_readout", _analyse_readout, "ReadoutPlot"),
        ("imported_confocal", _analyse_image, "ConfocalPlot"),
        ("imported_record", _analyse_record, "ImportedRecordPlot"),
    )
}
for _declaration in KINDS.values():
    register(_declaration)
