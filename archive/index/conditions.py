"""What a run must satisfy to be found, as SQL. Users' text only ever goes in as a parameter."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from ...files.start_document import HISTORY_KEY, MEASUREMENT_KEY
from ..store.codec import Document, as_json, storable

Moment = str | date | float
#: The values that most searches ask for have columns of their own, with SQL indexes.
COLUMNS = {
    "start.scan_id": "scan_id",
    "start.sample": "sample",
    "start.plan_name": "plan_name",
    "start.time": "time",
}
OPERATORS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
#: Ranges, as databroker's users know them from MongoDB.
RANGES = {"$lt": "lt", "$lte": "le", "$gt": "gt", "$gte": "ge"}
MOST_WORDS = 100


class Clause(NamedTuple):
    """A piece of SQL and its parameters."""

    sql: str
    parameters: tuple[Any, ...] = ()

    def within(self, template: str, *more: Any) -> "Clause":
        """This clause in place of the template's `{}`; `more` fill any `?` after that."""
        return Clause(template.format(self.sql), (*self.parameters, *more))


def all_of(clauses: Iterable[Clause]) -> Clause:
    """Every one of the clauses holds."""
    clauses = list(clauses)
    parameters = tuple(each for clause in clauses for each in clause.parameters)
    return Clause(" AND ".join(f"({clause.sql})" for clause in clauses) or "1", parameters)


def to_json(value: Any) -> str:
    """JSON as the index holds it. Unescaped, because SQLite compares keys as they are written."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def json_path(key: str) -> str:
    """SQLite's path for a dotted key such as `start.plan_args.points`."""
    # Releases of SQLite differ on escapes in a path, so a key that would need one finds nothing.
    parts = re.sub(r'["\\]', "\x7f", as_json(key)).split(".")
    return "$" + "".join(f'."{part}"' for part in parts)


def value_at(key: str) -> Clause:
    """A run's value under a dotted key; lists and dicts are JSON text.

    A key of the start document may also be the plain name of an argument or a result.
    """
    key = _unprefixed(key)
    if key in COLUMNS:
        return Clause(COLUMNS[key])
    if not key.startswith("start."):
        return Clause("json_extract(metadata, ?)", (json_path(key),))
    paths = json_path(key), json_path(key.removeprefix("start."))
    return Clause("coalesce(json_extract(metadata, ?), json_extract(plain, ?))", paths)


def has(key: str) -> Clause:
    """The run has this key, if only with None."""
    paths = json_path(key.removeprefix("start.")), json_path(_unprefixed(key))
    return Clause("coalesce(json_type(plain, ?), json_type(metadata, ?)) IS NOT NULL", paths)


def _unprefixed(key: str) -> str:
    """Tiled's client takes every key for the start document's, unless it is the stop's."""
    return key.removeprefix("start.") if key.startswith("start.result.") else key


def is_one_of(key: str, values: Iterable[Any]) -> Clause:
    """The value under a key equals one of these, or meets a lone one such as `{"$gt": 5}`."""
    plain = as_json(storable(list(values)))
    if len(plain) == 1 and isinstance(plain[0], dict) and any(k[:1] == "$" for k in plain[0]):
        return all_of(_meets(key, *each) for each in plain[0].items())
    among = value_at(key).within("{} IN (SELECT value FROM json_each(?))", to_json(plain))
    if None not in plain:
        return among
    is_none = all_of([has(key), value_at(key).within("{} IS NULL")])
    return among.within(f"{{}} OR {is_none.sql}", *is_none.parameters)


def is_none_of(key: str, values: Iterable[Any]) -> Clause:
    """The run has the key, with a value other than these."""
    return all_of([has(key), is_one_of(key, values).within("({}) IS NOT 1")])


def _meets(key: str, operator: str, operand: Any) -> Clause:
    if operator in RANGES:
        return compares(key, RANGES[operator], operand)
    if operator == "$exists":
        return has(key).within("({}) = ?", bool(operand))
    if operator in ("$eq", "$ne") or (operator in ("$in", "$nin") and isinstance(operand, list)):
        values = operand if operator in ("$in", "$nin") else [operand]
        return (is_one_of if operator in ("$eq", "$in") else is_none_of)(key, values)
    known = f"{', '.join(RANGES)}, $eq, $ne, $exists, and $in or $nin with a list"
    raise ValueError(f"{key.removeprefix('start.')} cannot be searched by {operator}, only {known}")


def compares(key: str, operator: str, bound: Any) -> Clause:
    """The value under a key is below or above a bound; numbers compare with numbers only."""
    bound = bound if isinstance(bound, float) else as_json(storable(bound))
    if not isinstance(bound, str | int | float):
        name = key.removeprefix("start.")
        raise ValueError(f"{name} can be compared with a number or with text, not {bound!r}")
    # In SQLite's order, all numbers come before all text.
    same_kind = value_at(key).within("{} >= ''" if isinstance(bound, str) else "{} < ''")
    return all_of([value_at(key).within(f"{{}} {OPERATORS[operator]} ?", bound), same_kind])


def uid_is(uid: str) -> Clause:
    """The run has this uid."""
    return Clause("uid = ?", (uid,))


def uid_begins(text: str) -> Clause:
    """The run's uid begins with this."""
    return Clause("uid BETWEEN ? AND ?", (as_json(text), as_json(text) + chr(0x10FFFF)))


def mentions(text: str) -> Clause:
    """Each of the words is somewhere in the run's text, whole, in any case."""
    if len(words := _folded(as_json(text)).split()) > MOST_WORDS:
        raise ValueError(f"A search takes at most {MOST_WORDS} words")
    # So 1.5 is found in "1.5 mm" and "run_1.5", but not in "11.5", "1.57" or "0.1.5".
    whole = r"(?<![^\W_])(?<!\d\.(?=\d)){}(?![^\W_])(?!(?<=\d)\.\d)"
    return all_of(
        Clause("instr(words, ?) AND words REGEXP ?", (word, whole.format(re.escape(word))))
        for word in words
    )


def searchable_text(metadata: Document) -> str:
    """What `mentions` looks through: all text, and the numbers among the notes themselves."""
    start = {k: v for k, v in metadata["start"].items() if k not in (MEASUREMENT_KEY, HISTORY_KEY)}
    numbers = [str(value) for value in start.values() if type(value) in (int, float)]
    return _folded("\n".join([*_strings(metadata | {"start": start}), *numbers]))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def metadata_key(key: str) -> str:
    """A dotted key of a run's metadata; a bare one belongs to the start document."""
    return key if key.startswith(("start.", "stop.", "result.")) else f"start.{key}"


def time_bounds(since: Moment | None, until: Moment | None) -> dict[str, float]:
    """The comparisons that a start time must pass. A day given as `until` is included."""
    moments = {"ge": since, "lt": until}
    return {op: _timestamp(each, op == "lt") for op, each in moments.items() if each is not None}


def _timestamp(moment: Moment, end_of_day: bool) -> float:
    if not isinstance(moment, str | date):
        return float(moment)
    text = str(moment)
    try:
        is_whole_day = len(text) <= len("2025-03-14")
        return (datetime.fromisoformat(text) + timedelta(is_whole_day and end_of_day)).timestamp()
    except (ValueError, OverflowError, OSError):
        raise ValueError(f"{text!r} is not a date like 2025-03-14 or 2025-03-14 09:30") from None
