"""A rig has roles, such as its source or its camera, and entries of the catalogue fill them."""

import pkgutil
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import SerializeAsAny, ValidationInfo, model_validator

from . import catalogue
from .bench import Bench
from .settings import Settings


class Entry(Settings):
    """The table of a rig file that describes one instrument.

    A subclass that gives `model` no default is a role. It holds the keys that all its models
    share, and says what `connect` returns. A subclass of a role that does give one, in a module
    of `devices/catalogue`, is a model: it adds its own keys, and the methods below.
    """

    model: str
    #: For `spinsky doctor`: what to do, by a phrase of the error.
    advice: ClassVar[dict[str, str]] = {}
    #: What a role's table stands for if it names no `model`.
    usual_model: ClassVar[str | None] = None

    def driver(self, bench: Bench, name: str) -> Any:
        """Open the instrument, and leave it as it was found."""
        raise NotImplementedError

    def connect(self, bench: Bench, name: str) -> Any:
        """The ophyd device."""
        raise NotImplementedError

    def identify(self, bench: Bench, name: str) -> str:
        """Ask the instrument what it is, without changing anything."""
        return self.driver(bench, name).identify()

    def turn_off(self, bench: Bench, name: str, found: Any) -> None:
        """Do what closing would have done, for a lab that was killed."""
        (device := self.connect(bench, name)).inherit(found)
        device.shut_down()

    def emulate(self, bench: Any, world: Any) -> None:
        """Put an emulator at its address on a `SimulatedBench`, and join it to the physics."""

    @property
    def daq_channels(self) -> set[tuple[str, str]]:
        """What it needs to itself, as (NI device, channel). "ai" stands for all the inputs."""
        return set()

    @classmethod
    def implied(cls, table: dict[str, Any]) -> dict[str, Any]:
        """A role's table that names no `model`, with the model that it stands for."""
        return table | {"model": cls.usual_model}

    @classmethod
    def models(cls) -> dict[str, type[Self]]:
        """The models that can fill this role, by name."""
        _import_catalogue()
        named = (each for each in _descendants(cls) if not each._is_role())
        return {each.model_fields["model"].default: each for each in named}

    @classmethod
    def _is_role(cls) -> bool:
        return cls.model_fields["model"].is_required()

    @model_validator(mode="wrap")
    @classmethod
    def _as_its_model(cls, table: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
        if not (cls._is_role() and isinstance(table, dict)):
            return validate(table)
        if "model" not in table:
            table = cls.implied(table) | ({"model": "own"} if "own" in table else {})
        models = cls.models()
        if not (isinstance(name := table.get("model"), str) and name in models):
            raise ValueError(f"`model` must be one of {', '.join(sorted(models))}, not {name!r}")
        return models[name].model_validate(table, context=info.context)


AnyEntry = TypeVar("AnyEntry", bound=Entry)
#: A field of a rig's settings that any model of the role may fill: `Role[SourceSettings]`.
Role = Annotated[AnyEntry, SerializeAsAny()]  # pyright: ignore[reportCallIssue]


class RigSettings(Settings):
    """The table of a rig file that describes one rig."""

    @property
    def entries(self) -> dict[str, Entry]:
        """Its instruments, by the name of their table."""
        return {table: value for table, value in self if isinstance(value, Entry)}

    def probes(self, bench: Bench) -> dict[str, Callable[[], str]]:
        """For each table, a call that checks it and describes it, and changes nothing."""
        return {table: partial(each.identify, bench, table) for table, each in self.entries.items()}

    @property
    def daq_channels(self) -> list[tuple[str, str]]:
        """Those of all its instruments."""
        return [each for entry in self.entries.values() for each in entry.daq_channels]

    @model_validator(mode="after")
    def _daq_is_not_asked_too_much(self) -> Self:
        for (daq, channel), users in Counter(self.daq_channels).items():
            if users > 1 and channel == "ai":
                raise ValueError(
                    "the thermocouple needs another DAQ than the photodiode's, "
                    "since one device runs one input task at a time"
                )
            if users > 1:
                raise ValueError(f"{daq}/{channel} is given to two instruments")
        return self


@cache
def _import_catalogue() -> None:
    for module in pkgutil.iter_modules(catalogue.__path__, f"{catalogue.__name__}."):
        import_module(module.name)


def _descendants(role: type[AnyEntry]) -> Iterator[type[AnyEntry]]:
    for each in role.__subclasses__():
        yield each
        yield from _descendants(each)
