"""The maps that a cube fit gives."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...datasets import save_dataset
from ...formatting import Result
from ...units import units_of
from ..fitting.verdict import OK, REASONS
from ..symmetry import (
    RESOLVED,
    STATEMENTS,
    Symmetry,
    checked_fields_mt,
    choose_image,
    nearest_image_mt,
)
from .geometry import Geometry
from .netcdf import HEADER, dimensions_of, read_maps
from .thermoelastic import stress_layers, temperature_layers
from .unfolding import in_nearest_image, unfolded

if TYPE_CHECKING:
    import xarray

SUMMARY_PIXELS = 100_000
_UNKNOWN = Geometry()
_LABELS = {
    "component": ["x", "y", "z"],
    "plane": ["yz", "zx", "xy"],
    "axis": ["[1 1 1]", "[1 -1 -1]", "[-1 1 -1]", "[-1 -1 1]"],
}


@dataclass(frozen=True, eq=False)
class CubeMaps(Result):
    """Maps ``(y, x)``, ``(line, y, x)`` or ``(3, y, x)``; only a best guess where not ``ok``.

    Attributes
    ----------
    verdict
        Zero where the fit is ok, and otherwise the index of its reason in `REASONS`.
    centres_mhz
        The lines, in rising order.
    contrasts
        Their heights as fractions of `baseline`, or in the signal's unit if that is near zero. Dips
        are negative.
    hwhm_mhz
        The mean of their half widths.
    hwhms_mhz
        The half width of each.
    baseline
        The signal without its lines.
    field_mt
        The field in the crystal's frame. It needs all eight lines, as D and strain do.
    d_mhz
        The zero-field splitting.
    strain_mhz
        What strain adds to the D of each of the four axes.
    temperature_change_k
        The change from a calibration's D, or from a reference run's.
    pressure_mpa
        Against a reference run, the same shift of D read as a pressure instead.
    shear_mpa
        Against a reference run, σyz, σzx and σxy in the crystal's frame.
    projection_mt
        The field along one axis, where the lines are known to be that axis's.
    symmetry
        The rule that chose `field_mt` among the 48 fields with each spectrum.
    given
        The names of the maps that the lines give. The others are NaN.
    subtracted
        Whether a reference has been taken away.
    geometry
        What is known of the pixels' size, the stand-off and the orientation.
    """

    verdict: np.ndarray
    centres_mhz: np.ndarray
    centre_errors_mhz: np.ndarray
    contrasts: np.ndarray
    hwhm_mhz: np.ndarray
    hwhms_mhz: np.ndarray
    baseline: np.ndarray
    field_mt: np.ndarray
    field_errors_mt: np.ndarray
    d_mhz: np.ndarray
    d_error_mhz: np.ndarray
    strain_mhz: np.ndarray
    strain_errors_mhz: np.ndarray
    temperature_change_k: np.ndarray
    temperature_change_error_k: np.ndarray
    pressure_mpa: np.ndarray
    pressure_error_mpa: np.ndarray
    shear_mpa: np.ndarray
    shear_error_mpa: np.ndarray
    projection_mt: np.ndarray
    projection_error_mt: np.ndarray
    symmetry: Symmetry
    given: tuple[str, ...]
    subtracted: bool = False
    geometry: Geometry = _UNKNOWN

    @classmethod
    def from_layers(
        cls,
        layers: dict[str, np.ndarray],
        symmetry: Symmetry,
        subtracted: bool = False,
        geometry: Geometry = _UNKNOWN,
    ) -> Self:
        """Maps from those that the lines give; the rest are NaN, and take no memory."""
        (lines, y, x), nan = layers["centres_mhz"].shape, np.float32(np.nan)
        sizes = {"line": lines, "axis": 4, "component": 3, "plane": 3, "y": y, "x": x}
        shapes = {name: [sizes[each] for each in dimensions_of(name)] for name in _LAYERS}
        maps = {name: np.broadcast_to(nan, shape) for name, shape in shapes.items()} | layers
        given = tuple(layers)
        return cls(**maps, symmetry=symmetry, given=given, subtracted=subtracted, geometry=geometry)

    @cached_property
    def ok(self) -> np.ndarray:
        """True at the pixels to trust."""
        return self.verdict == OK

    @property
    def reason(self) -> str:
        """Why no pixel is to be trusted; empty if some are."""
        return "" if self.ok.any() else self._commonest_fault()

    @property
    def fwhm_mhz(self) -> np.ndarray:
        """The lines' typical full width, which is twice `hwhm_mhz`."""
        return 2 * self.hwhm_mhz

    @property
    def in_lab_frame(self) -> bool:
        """Whether the field's direction in the laboratory is known."""
        directed = self.symmetry in RESOLVED if self._is_vector else self.geometry.axis is not None
        return directed and self.geometry.orientation is not None

    @property
    def lab_field_mt(self) -> np.ndarray:
        """``field_mt`` in the laboratory's frame; NaN unless ``in_lab_frame``."""
        return np.tensordot(self._rotation, self.field_mt, 1)

    @property
    def lab_field_errors_mt(self) -> np.ndarray:
        """The 1σ errors of ``lab_field_mt``."""
        return np.sqrt(np.tensordot(self._rotation**2, self.field_errors_mt**2, 1))

    @cached_property
    def sample_field_ut(self) -> np.ndarray:
        """The field ``(3, y, x)`` or projection ``(y, x)`` without the bias; NaN where not ok.

        It is in the laboratory's frame if ``in_lab_frame``. With no bias known, the median goes.
        """
        field_mt, bias_mt = np.where(self.ok, self._field_mt, np.nan), self._bias_mt
        if not self.subtracted and self.ok.any():
            field_mt = field_mt - (self._typical_mt() if bias_mt is None else bias_mt)
        if field_mt.ndim == 3 and self.in_lab_frame:
            field_mt = np.tensordot(self._rotation, field_mt, 1)
        return (1e3 * field_mt).astype(np.float32)

    def lab_axis(self) -> np.ndarray | None:
        """The laboratory direction of a projection, or None for a vector. Raises if unknown."""
        if not self.ok.any():
            raise ValueError(f"no pixel of these maps is trustworthy: {self.reason}")
        if self.in_lab_frame:
            return None if self._is_vector else self._rotation @ self.geometry.axis
        if self._field_name not in self.given:
            raise ValueError(f"these maps hold no field: {self._why_no_field()}")
        lack = "give the diamond's `orientation`, in the rig file, `maps.placed` or --plate"
        if self._is_vector and self.symmetry not in RESOLVED:
            lack = f"they hold {STATEMENTS[self.symmetry]}; give a `bias_mt`, or calibrate_coils"
        elif not self._is_vector and self.geometry.axis is None:
            lack = "give `axis`, or fit them with a `bias_mt` that picks one"
        raise ValueError(f"the direction of these maps' field is not known: {lack}")

    def placed(self, **known: Any) -> Self:
        """These maps with a ``pixel_um``, ``standoff_um`` or ``orientation`` that they lacked."""
        return replace(self, geometry=replace(self.geometry, **known))

    def minus(self, reference: "CubeMaps | ArrayLike") -> Self:
        """The sample's own field: these maps less a bias field in mT, or a reference run's maps.

        The bias is in the crystal's frame; for a single axis it is one number, its part along that
        axis. A reference run of all eight lines also gives the changes of temperature and stress.
        """
        if isinstance(reference, CubeMaps):
            return self._minus_run(reference)
        self._check_measured()
        if not self._is_vector:
            if np.ndim(reference) != 0:
                raise ValueError("these maps are of one axis: give the bias along it, in mT")
            return self._subtracted({"projection_mt": self.projection_mt - np.abs(reference)})
        bias = checked_fields_mt(reference, "the bias", single=True).T[..., None]
        changed = self._in_image_nearest(bias)
        if self.geometry.bias_mt is None:  # Then the fit did not follow the creases.
            changed |= unfolded(changed | {"verdict": self.verdict}, bias.ravel())[0]
        return self._subtracted(changed | {"field_mt": changed["field_mt"] - bias}, symmetry="bias")

    def _minus_run(self, other: "CubeMaps") -> Self:
        self._check_measured(other)
        name, error_name = self._field_name, self._error_name
        changed = self._in_image_nearest(other._typical_mt())
        if self._is_vector:
            shift = self.d_mhz - other.d_mhz, np.hypot(self.d_error_mhz, other.d_error_mhz)
            changed |= temperature_layers(*shift)
            if "strain_mhz" in self.given and "strain_mhz" in other.given:
                errors_mhz = np.hypot(changed["strain_errors_mhz"], other.strain_errors_mhz)
                strain_mhz = changed["strain_mhz"] - other.strain_mhz
                changed |= stress_layers(*shift, strain_mhz, errors_mhz)
        changed[name] = changed[name] - other._field_mt
        changed[error_name] = np.hypot(changed[error_name], getattr(other, error_name))
        changed["verdict"] = np.where(self.ok, other.verdict, self.verdict)
        return self._subtracted(changed, symmetry=other.symmetry)

    def remanent_and_induced(self, reverse: "CubeMaps") -> tuple[Self, Self]:
        """The part of the sample's field that stays when the bias is reversed, and the rest.

        Parameters
        ----------
        reverse
            The maps of the same pixels with the bias reversed.

        Returns
        -------
        remanent, induced : CubeMaps
            The induced field is that under these maps' bias, less the bias if the fit had one.
        """
        self._check_measured(reverse)
        name, error_name = self._field_name, self._error_name
        forward, bias = self._field_mt, self._bias_mt
        other = reverse._in_image_nearest(self._typical_mt())
        # Spectra cannot tell B from -B, so `other` holds minus the field under the reversed bias.
        remanent, induced = (forward - other[name]) / 2, (forward + other[name]) / 2
        if bias is not None:
            theirs = reverse._bias_mt
            if theirs is None:
                theirs = bias
            elif theirs.ndim:
                theirs = nearest_image_mt(theirs.ravel(), bias.ravel()).reshape(bias.shape)
            remanent, induced = remanent - (bias - theirs) / 2, induced - (bias + theirs) / 2
        both = {error_name: np.hypot(getattr(self, error_name), other[error_name]) / 2}
        both["verdict"] = np.where(self.ok, reverse.verdict, self.verdict)
        return self._subtracted(both | {name: remanent}), self._subtracted(both | {name: induced})

    def summary(self) -> str:
        """One line, with units."""
        if self.reason:
            return f"no pixel is trustworthy: {self.reason}"
        step = 1 + int(np.sqrt(np.count_nonzero(self.ok) / SUMMARY_PIXELS))
        some = self.ok[::step, ::step]

        def span(name: str, size: bool = False) -> str:
            values = getattr(self, name)[..., ::step, ::step][..., some]
            values = np.linalg.norm(values, axis=0) if size else values
            return "{:.3f} to {:.3f}".format(*np.percentile(values, (1, 99)))

        own = "the sample's " if self.subtracted else ""
        if self._is_vector:
            found = f"{own}|B| {span('field_mt', True)} mT ({STATEMENTS[self.symmetry]})"
        elif "projection_mt" in self.given:
            found = f"{own}field along the axis {span('projection_mt')} mT"
        else:
            found = f"centres {span('centres_mhz')} MHz ({self._why_no_field()})"
        error = np.median(self.centre_errors_mhz[:, ::step, ::step][:, some])
        (height, width), lines = self.ok.shape, len(self.centres_mhz)
        if self.ok.mean() < 0.9:
            found += f"; at most other pixels, {self._commonest_fault()}"
        return (
            f"{height} × {width} pixels, {self.ok.mean():.1%} ok, {lines} line{'s' * (lines > 1)} "
            f"to ± {error:.2g} MHz, {found}"
        )

    def to_xarray(self) -> "xarray.Dataset":
        """The maps that the lines give, with coordinates and units; NaN where not ``ok``."""
        import xarray

        frame = "laboratory" if self.in_lab_frame else "crystal"
        # Each map has the dimensions of the one that it is derived from.
        like = {name: name for name in self.given} | {"fwhm_mhz": "hwhm_mhz", "ok": "verdict"}
        told = {"symmetry": self.symmetry, "subtracted": int(self.subtracted)}
        if self._field_name in self.given:
            like["sample_field_ut"], told["sample_field_frame"] = self._field_name, frame
        if self.in_lab_frame and self._is_vector:
            like |= dict.fromkeys(("lab_field_mt", "lab_field_errors_mt"), "field_mt")
        dataset = xarray.Dataset(attrs=HEADER | told | self.geometry.attributes())
        for name, source in like.items():
            values = getattr(self, name)
            values = np.where(self.ok, values, np.nan if values.dtype.kind == "f" else values)
            dataset[name] = dimensions_of(source), values, {"units": units_of(name)}
        step, unit = (side, "µm") if (side := self.geometry.pixel_um) else (1.0, "pixel")
        for name in "yx":
            dataset[name] = name, step * np.arange(dataset.sizes[name]), {"units": unit}
        return dataset.assign_coords({key: _LABELS[key] for key in _LABELS if key in dataset.dims})

    def save(self, path: str | Path) -> None:
        """Write ``to_xarray`` to a new file: for MATLAB if it ends in `.mat`, or else netCDF."""
        save_dataset(self.to_xarray(), path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open a netCDF file of maps; they are read as they are used."""
        layers, stored = read_maps(path, _LAYERS)
        geometry = Geometry.from_attributes(stored)
        return cls.from_layers(layers, stored["symmetry"], bool(stored.get("subtracted")), geometry)

    @property
    def _rotation(self) -> np.ndarray:
        rotation = self.geometry.orientation if self.in_lab_frame else np.nan
        return np.full((3, 3), rotation, np.float32)

    @property
    def _is_vector(self) -> bool:
        return "field_mt" in self.given

    @property
    def _field_mt(self) -> np.ndarray:
        return getattr(self, self._field_name)

    @property
    def _field_name(self) -> str:
        return "field_mt" if self._is_vector else "projection_mt"

    @property
    def _error_name(self) -> str:
        return "field_errors_mt" if self._is_vector else "projection_error_mt"

    @property
    def _bias_mt(self) -> np.ndarray | None:
        """The bias that the fit was given, as the field's maps hold it."""
        bias, axis = self.geometry.bias_mt, self.geometry.axis
        if bias is not None and self._is_vector and self.symmetry in RESOLVED:
            return np.reshape(bias, (3, 1, 1))
        return None if axis is None else np.asarray(axis @ bias)

    def _check_measured(self, other: "CubeMaps | None" = None) -> None:
        if self.subtracted or self._field_name not in self.given:
            advice = "" if self.subtracted else f": {self._why_no_field()}"
            raise ValueError(f"these maps hold no measured field to subtract from{advice}")
        if other is None:
            return
        axes = self.geometry.axis, other.geometry.axis
        if (
            other.subtracted
            or self._field_name not in other.given
            or other.ok.shape != self.ok.shape
            or (axes[0] is not None and axes[1] is not None and abs(axes[0] @ axes[1]) < 0.9)
        ):
            raise ValueError("the other run must be a fit of the same lines and pixels")

    def _subtracted(self, changed: dict[str, np.ndarray], **others: Any) -> Self:
        given = tuple(dict.fromkeys([*self.given, *changed]))
        return replace(self, **changed, **others, given=given, subtracted=True)

    def _commonest_fault(self) -> str:
        return REASONS[np.bincount(self.verdict[~self.ok], minlength=1).argmax()]

    def _why_no_field(self) -> str:
        if len(self.centres_mhz) not in (1, 2):
            return "these lines fix no field"
        if self.geometry.bias_mt is None:
            return "only `bias_mt` could say which axis these lines belong to"
        return "the bias gives these lines to no single axis"

    def _typical_mt(self) -> np.ndarray:
        """The median of the field or projection, as a map of one pixel."""
        trusted = self._field_mt[..., self.ok | ~self.ok.any()]
        return np.nan_to_num(np.median(trusted, axis=-1))[..., None, None]

    def _in_image_nearest(self, near_mt: np.ndarray) -> dict[str, np.ndarray]:
        """The maps that depend on the image, for the one whose typical field is nearest this."""
        layers = {name: getattr(self, name) for name in self.given}
        if not self._is_vector:
            return {name: layers[name] for name in (self._field_name, self._error_name)}
        operation = choose_image(self._typical_mt().ravel(), None, near_mt.ravel())[0]
        return in_nearest_image(layers, np.tensordot(operation, self.field_mt, 1))


_LAYERS = [each.name for each in fields(CubeMaps) if each.type is np.ndarray]
