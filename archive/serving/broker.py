"""databroker's interface, whose searches take all that the index's do."""

from typing import Any

from databroker.v1 import Broker

from ..index.searching import matching, wanted_values
from ..index.selection import Selection

_DATABROKERS_OWN = ("since", "until", "start_time", "stop_time", "data_key")


class ArchiveBroker(Broker):
    """A search is checked here, since Tiled's server could only refuse it with a URL."""

    def __init__(self, catalog: Any, runs: Selection) -> None:
        super().__init__(catalog)
        self._runs = runs

    def __call__(self, text_search: str | None = None, **search: Any) -> Any:
        own = {key: search.pop(key) for key in _DATABROKERS_OWN if key in search}
        matching(self._runs, wanted := wanted_values(search))
        plain = {key.removeprefix("start."): value for key, value in wanted.items()}
        return super().__call__(text_search, **own, **plain)
