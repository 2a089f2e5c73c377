"""What the tables of a rig file are built from."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if not pair[0] < pair[1]:
        raise ValueError("must be [low, high]")
    return pair


def _not_zero(value: float) -> float:
    if abs(value) < 1e-9:
        raise ValueError("may not be zero")
    return value


# The ranges are far wider than any rig needs. They catch a wrong unit or a stray exponent.
Number = Annotated[float, Field(ge=-1e9, le=1e9)]
Positive = Annotated[float, Field(ge=1e-9, le=1e9)]
Gain = Annotated[Number, AfterValidator(_not_zero)]
Celsius = Annotated[float, Field(ge=-50, le=400)]
Settling = Annotated[float, Field(ge=0, le=3600)]
Exposure = Annotated[float, Field(gt=0, le=10)]
Dbm = Annotated[float, Field(ge=-200, le=60)]
Megahertz = Annotated[float, Field(ge=0, le=1e6)]
Address = Annotated[str, Field(min_length=1)]
_Bound = TypeVar("_Bound")
Interval = Annotated[tuple[_Bound, _Bound], AfterValidator(_rising)]


def _names_a_rotation(orientation: Any) -> Any:
    from ..models.nv.orientation import rotation_to_lab

    rotation_to_lab(orientation)
    return orientation


#: A diamond's plate, or the laboratory's axes as directions of its crystal.
Orientation = Annotated[Any, AfterValidator(_names_a_rotation)]


def _refuse_switch_as_number(given: Any, taken: Any) -> None:
    """Python counts `true` as 1, and so would pydantic."""
    if isinstance(given, bool) and taken is not given:
        raise ValueError(f"must be a number, not {str(given).lower()}")
    if isinstance(given, list | tuple) and isinstance(taken, tuple):
        for each in zip(given, taken, strict=True):
            _refuse_switch_as_number(*each)
    elif isinstance(given, dict) and not isinstance(taken, BaseModel):
        fields = taken if isinstance(taken, dict) else vars(taken)
        for key in given.keys() & fields.keys():
            _refuse_switch_as_number(given[key], fields[key])


def _beside_rig_file(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", ""), path.expanduser())


#: A path in a rig file. A relative one starts from that file's folder.
RigPath = Annotated[Path, AfterValidator(_beside_rig_file)]


class Settings(BaseModel):
    """A table of the rig file. A misspelt key is an error, and so are NaN and `true` for 1."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="wrap")
    @classmethod
    def _as_written(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        _refuse_switch_as_number(given, taken := validate(given))
        return taken


class OwnDevice(Settings):
    """A lab's own ophyd or ophyd-async device, or a function that makes it."""

    #: An import path, `package.module:name`.
    device: str
    #: Where to look for the module, if it is not installed.
    folder: RigPath = Field(default=Path(), validate_default=True)
    arguments: dict[str, Any] = Field(default_factory=dict)
    #: How long to wait for the device before giving up.
    timeout_s: Positive = 30.0
    #: That it touches no hardware, so that `[simulation]` is to use it, and not a stand-in.
    simulated: bool = False


class OwnDetector(OwnDevice):
    """`key` names the reading to use, if the device gives several."""

    key: str | None = None
    #: About how long a reading takes, which sizes the blocks and the progress bar.
    exposure_s: Exposure = 0.01
