"""The error that every driver raises."""

from collections.abc import Iterator
from contextlib import contextmanager

Kinds = type[Exception] | tuple[type[Exception], ...]


class InstrumentError(RuntimeError):
    """An instrument is absent, silent, or did not do as it was told. The message names it."""


@contextmanager
def errors_naming(label: str, kinds: Kinds = Exception) -> Iterator[None]:
    """Report a library's errors of these kinds, or by default of any, as those of `label`."""
    try:
        yield
    except InstrumentError:
        raise
    except kinds as error:
        text = " ".join(str(error).split()) or type(error).__name__
        raise InstrumentError(f"{label}: {text}") from error
