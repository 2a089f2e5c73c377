"""A map of field in another tool's file, with whatever the file says of its geometry."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .contents import Contents, leaf_of, listed, name_of, unit_of
from .dialect import detect_dialect, is_missing
from .formats import read_contents
from .text import read_as_text

UT_PER_UNIT = {"t": 1e6, "mt": 1e3, "ut": 1.0, "nt": 1e-3, "g": 100.0, "mg": 0.1}
_SPELLINGS = {"μt": "ut", "µt": "ut", "tesla": "t", "gauss": "g"}
_UM_PER_UNIT = {"m": 1e6, "mm": 1e3, "um": 1.0, "nm": 1e-3}
_LEAST_COLUMNS = 8
_NO_MAP = "the file holds no map: that is a grid, with a row for each y"
# QDMlab's results hold no units, and B111 lies along this axis.
_QDMLAB_AXIS = (0, (2 / 3) ** 0.5, (1 / 3) ** 0.5)


@dataclass(frozen=True, eq=False)
class MapFile:
    """A field `(3, y, x)` or `(y, x)`. What the file does not say is None."""

    field_ut: np.ndarray
    pixel_um: float | None
    standoff_um: float | None
    axis: tuple[float, ...] | None


def read_field_map(path: Path, array: str | None = None, unit: str | None = None) -> MapFile:
    """Read a grid of numbers, an image, or arrays such as `bx`, `by` and `bz`, or else `array`."""
    contents = read_contents(path)
    if not any(each.ndim > 1 for each in contents.arrays.values()):
        if len(contents.arrays) < _LEAST_COLUMNS:
            raise ValueError(_NO_MAP)
        if path.suffix.lower().startswith((".xls", ".ods")):
            raise ValueError("save a workbook's map as CSV, which keeps its empty rows and columns")
        contents = Contents({"map": _grid(read_as_text(path))}, contents.metadata)
    labels = _chosen(contents, array)
    field = np.squeeze(np.array([contents.arrays[label] for label in labels], float))
    if field.ndim == 3 and field.shape[-1] == 3:  # As MATLAB holds a vector.
        field = np.moveaxis(field, -1, 0)
    if field.ndim > 2 and len(field) != 3:
        raise ValueError("these are frames, not a map: give the run, or its file of maps")
    if "crystal" in contents.metadata.values():
        raise ValueError("these maps are in the crystal's frame: give the run, and --plate")
    known = {name_of(leaf_of(key)): value for key, value in contents.metadata.items()}
    pixel_um, standoff_um = (_length_um(known, name) for name in ("pixel", "standoff"))
    name, axis, stated = name_of(leaf_of(labels[-1])), None, None
    if "theta_deg" in known and "phi_deg" in known:
        theta, phi = np.radians([float(known["theta_deg"]), float(known["phi_deg"])])
        axis = np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)
    if name in ("b111ferro", "b111para"):
        axis, stated = _QDMLAB_AXIS, "g"
    if name == "bz" and "step" in known and "h" in known:  # QDMlab's step is in metres or in µm.
        step = float(known["step"])
        pixel_um, standoff_um, stated = step * (1e6 if step < 1e-3 else 1), 1e6 * known["h"], "t"
    if len(labels) == 1 and (component := _component(labels[0])):
        axis = tuple(float(each == component) for each in "xyz")
    unit = unit or unit_of(labels[0]) or stated or name.rpartition("_")[2]
    if (scale := UT_PER_UNIT.get(_SPELLINGS.get(unit.lower(), unit.lower()))) is None:
        raise ValueError("the field's unit is not known: give --unit as T, mT, uT, nT, G or mG")
    return MapFile(scale * field, pixel_um, standoff_um, axis if field.ndim == 2 else None)


def _chosen(contents: Contents, array: str | None) -> list[str]:
    if array is not None:
        return [contents.find(each.strip()) for each in array.split(",")]
    maps = [label for label, values in contents.arrays.items() if values.ndim > 1]
    if own := [label for label in maps if leaf_of(label) == "sample_field_ut"]:
        return own
    vector = sorted(filter(_component, maps), key=_component)
    if list(map(_component, vector)) == ["x", "y", "z"]:
        return vector
    fields = [label for label in maps if leaf_of(label).lower().startswith(("b", "field"))]
    if len(found := fields or maps) > 1:
        raise ValueError(f"the file holds several maps: give --array as one of {listed(found)}")
    return found


def _component(label: str) -> str:
    """The "x" of a label such as "Bx (mT)", "b_x" or "BX_map", or nothing."""
    name = name_of(leaf_of(label)).replace("b_", "b", 1).partition("_")[0]
    return name[1] if name in ("bx", "by", "bz") else ""


def _grid(text: str) -> np.ndarray:
    """Every cell of a grid, but for a row or column that only names or places the pixels.

    A table's reader would drop rows and columns that have no values, and so move the others.
    """
    lines = text.replace("\u2212", "-").split("\n")
    long = [line for line in lines if sum(map(str.isdigit, line[:400])) >= _LEAST_COLUMNS]
    dialect, rows = detect_dialect(long[:: len(long) // 30 + 1]), []

    def value(cell: str) -> float:
        plain = cell.replace(dialect.thousands, "").replace(dialect.decimal, ".")
        return float(plain) if dialect.is_number(cell) else np.nan

    for number, line in enumerate(lines, 1):
        cells = dialect.split(line)
        strange = [each for each in cells if not (dialect.is_number(each) or is_missing(each))]
        if sum(map(bool, cells)) < _LEAST_COLUMNS or (not rows and len(strange) > len(cells) / 2):
            continue
        if strange and (rows or strange != cells[:1]):  # A corner may name the coordinates.
            raise ValueError(f"line {number} has {strange[0]!r}, which is not a number")
        rows.append(list(map(value, cells)))
        if len(cells) != len(rows[0]):
            raise ValueError(f"line {number} has {len(cells)} cells, and others {len(rows[0])}")
    if len(rows) < _LEAST_COLUMNS:
        raise ValueError(_NO_MAP)
    table = np.array(rows)
    filled = np.flatnonzero(np.isfinite(table).any(axis=0))
    table = table[:, filled[0] : filled[-1] + 1]

    def is_ruler(values: np.ndarray) -> bool:
        steps = np.diff(values[1:])
        steps = steps[np.isfinite(steps)]
        return bool(len(steps) > 3 and steps[0] and np.allclose(steps, steps[0], 0.01, 0))

    return table[int(is_ruler(table[0])) :, int(is_ruler(table[:, 0])) :]


def _length_um(known: dict[str, float], name: str) -> float | None:
    stated = ((known.get(f"{name}_{unit}"), scale) for unit, scale in _UM_PER_UNIT.items())
    return next((scale * float(each) for each, scale in stated if each is not None), None)
