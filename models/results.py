"""How a result describes its fields, for descriptors, tables, plots, exports and reports."""

import dataclasses
import inspect
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple, get_args, get_type_hints

import numpy as np

from .units import split_units

# How the name of an error becomes the name of its value.
_ERROR_MARKS = (
    *(("_errors", "s"), ("_errors", ""), ("_error", "")),
    *(("error_", ""), ("_uncertainty", "")),
)
_VERDICT = ("ok", "reason", "summary")


@dataclasses.dataclass(frozen=True)
class Quantity:
    """Describes a field or a property of a result: `d_mhz: Annotated[float, Quantity("D")]`.

    Whatever is not given follows from the field's name, so most fields need no `Quantity`.

    Parameters
    ----------
    label
        What tables call it, or a label for each component of a vector.
    unit
        By default the one that ends the name, such as `_mhz`. "{signal}" stands for the unit
        of the signal that was measured, as in "{signal}/MHz".
    error
        The field that holds its 1σ error; by default one named like `d_error_mhz`.
    show
        Whether tables show it. They do so only if the result that holds it is ok.
    store
        Whether it is stored with the run at all.
    asset
        Whether it is the name of a file that lies beside the run's frames.
    against
        For a curve, the field that holds its abscissa. A series draws a map of such curves.
    after
        For a property, the field that it follows in tables; by default it comes before them all.
    """

    label: str | tuple[str, ...] = ""
    unit: str | None = None
    error: str = ""
    show: bool = True
    store: bool = True
    asset: bool = False
    against: str = ""
    after: str = ""


#: For fields that describe a fitted curve or the run itself, and would crowd out the answer.
HIDDEN = Quantity(show=False)
#: For a level of the signal, likewise.
HIDDEN_SIGNAL = Quantity(unit="{signal}", show=False)


class Field(NamedTuple):
    """A value, and the entries that describe it in a Bluesky data key."""

    value: Any
    description: dict[str, Any]

    @property
    def has_fixed_size(self) -> bool:
        """Whether it is one value, or a vector whose components have labels."""
        return np.ndim(self.value) == 0 or isinstance(self.description["label"], list)


def fields_of(
    result: Any, units: Mapping[str, str] | None = None, empty_too: bool = False
) -> dict[str, Field]:
    """The text and numbers in a result, by name, with its `summary` if it has one.

    A dataclass or a dict within the result puts its own name in front of those of its fields.
    `units` gives what "{signal}" and the like stand for; without it they are "a.u.".
    With `empty_too`, empty lists are kept, and None is NaN.
    """
    fields = {
        name: Field(np.nan if value is None else value, description)
        for name, (value, description) in _fields(result, "", Quantity(), "ok", _Units(units or {}))
        if empty_too or (value is not None and np.size(value))
    }
    if summary := getattr(result, "summary", None):
        fields["summary"] = Field(summary(), {"show": False})
    return fields


def name_patterns(kind: Any, prefix: str = "") -> dict[str, str]:
    """For each field of a kind of result, a regular expression for the names of its columns."""
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        return {}
    found, types = {}, {field.name: field.type for field in dataclasses.fields(kind)}
    for name, quantity in _quantities(object.__new__(kind)).items():
        stem = name[: len(split_units(name)[0])]
        components = quantity.label if isinstance(quantity.label, tuple) else ()
        stems = "|".join([prefix + stem, *(re.sub(r"\W+", "_", k).lower() for k in components)])
        hints = types.get(name), *get_args(types.get(name))
        parts = next(filter(None, (name_patterns(each, f"{prefix}{name}_") for each in hints)), {})
        found |= parts or {prefix + name: f"({stems})(_.+)?{name[len(stem) :]}"}
    return found


def described_by_name(name: str, beside: Collection[str]) -> dict[str, Any]:
    """What its name alone says of a field, given the names of the fields beside it."""
    label, units = split_units(name)
    values = {error: value for error in beside if (value := _value_of(error, beside))}
    error = next((error for error, value in values.items() if value == name), "")
    show = name not in values and name.rpartition("_")[2] not in _VERDICT
    return {"label": label or name, "units": units, "error": error, "show": show}


class _Units(dict[str, str]):
    def __missing__(self, _: str) -> str:
        return "a.u."


def _value_of(error: str, names: Collection[str]) -> str | None:
    values = (error.replace(mark, rest) for mark, rest in _ERROR_MARKS if mark in error)
    return next((value for value in values if value in names), None)


def _fields(
    result: Any, prefix: str, outer: Quantity, verdict: str, units: _Units
) -> Iterator[tuple[str, Field]]:
    is_dict = isinstance(result, Mapping)
    quantities = dict.fromkeys(map(str, result), Quantity()) if is_dict else _quantities(result)
    values = result.values() if is_dict else (getattr(result, name) for name in quantities)
    verdict = f"{prefix}ok" if "ok" in quantities else verdict
    by_name = {name: described_by_name(name, quantities) for name in quantities}
    errors = {name: each.error or by_name[name]["error"] for name, each in quantities.items()}
    unit_of_error = {error: quantities[name].unit for name, error in errors.items()}
    for (name, quantity), value in zip(quantities.items(), values, strict=True):
        quantity = dataclasses.replace(quantity, show=quantity.show and outer.show)
        if name in unit_of_error:
            quantity = Quantity(unit=unit_of_error[name], show=False)
        if dataclasses.is_dataclass(value) or isinstance(value, Mapping):
            yield from _fields(value, f"{prefix}{name}_", quantity, verdict, units)
        elif isinstance(value, str | None) or np.asarray(value).dtype.kind in "biuf":
            named, error = by_name[name], errors[name]
            label = quantity.label or named["label"]
            description = {
                "label": list(label) if isinstance(label, tuple) else label,
                "units": named["units"] if quantity.unit is None else _unit(quantity.unit, units),
                "error": error and prefix + error,
                "show": quantity.show and named["show"],
                "shown_if": verdict,
            }
            if is_dict and prefix:
                is_shared = sum(each["label"] == label for each in by_name.values()) > 1
                label = name if is_shared else label
                description["label"] = f"{outer.label or split_units(prefix)[0]} {label}"
            if quantity.against:
                description["against"] = prefix + quantity.against
            if quantity.asset:
                description["asset"] = True
            yield prefix + name, Field(value, description)


def _unit(template: str, units: _Units) -> str:
    unit = template.format_map(units)
    return f"1{unit}" if unit.startswith("/") else unit


def _quantities(result: Any) -> dict[str, Quantity]:
    """Those of the properties that have one, and then of all the public fields."""
    kind = type(result)
    getters = {
        name: member.fget
        for base in reversed(kind.__mro__)
        for name, member in vars(base).items()
        if isinstance(member, property) and member.fget
    }
    quantities = {
        name: quantity
        for name, getter in getters.items()
        if (quantity := _quantity(getter, "return", inspect.get_annotations(getter).get("return")))
    }
    for field in dataclasses.fields(kind):
        quantities[field.name] = _quantity(kind, field.name, field.type) or Quantity()
        for name in [name for name, each in quantities.items() if each.after == field.name]:
            quantities[name] = quantities.pop(name)
    return {name: each for name, each in quantities.items() if each.store and name[0] != "_"}


def _quantity(owner: Any, name: str, hint: Any) -> Quantity | None:
    if isinstance(hint, str) and "Annotated" in hint:  # Postponed annotations.
        hint = get_type_hints(owner, include_extras=True)[name]
    notes = getattr(hint, "__metadata__", ())
    return next((note for note in notes if isinstance(note, Quantity)), None)
