"""Names a set of exchanges: a run, or a group such as `model=granite,channel=text`."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, select

from toolglass.analysis.filters import Filters
from toolglass.errors import ToolglassError
from toolglass.store.db.schema import E
from toolglass.store.query.filters import Grouping, is_among
from toolglass.util.text import first_few, storable


@dataclass(frozen=True, slots=True)
class Selection:
    text: str
    since_us: int | None = None
    until_us: int | None = None
    is_a_span: bool = False
    """Whether it is all traffic between those times, which `text` only describes."""

    def _chosen(self, connection: Connection) -> dict[str, list[str]]:
        if self.is_a_span:
            return {}
        text = storable(self.text.strip())
        if "=" not in text or connection.scalar(select(E.id).where(E.run == text).limit(1)):
            return {"run": [text]}
        chosen = defaultdict(list)
        for part in text.split(","):
            key, equals, value = part.partition("=")
            if not equals:
                raise ToolglassError(
                    f"{self.text!r} is neither a run nor a group such as model=NAME,channel=text"
                )
            chosen[key.strip()].append(value.strip())
        return chosen

    def query(self, connection: Connection, *columns: ColumnElement[Any]) -> Select[Any]:
        """A query for these columns of the selected exchanges.

        Replays belong to a group only if it names their run. The scores are joined.
        """
        chosen = self._chosen(connection)
        grouping = Grouping(list(chosen), Filters(since_us=self.since_us, until_us=self.until_us))
        named = (is_among(key, values) for key, values in zip(grouping.columns, chosen.values(), strict=True))
        query = grouping.rows(*columns).where(*named, E.counted == 1)
        return query if {"run", "replay"} & chosen.keys() else query.where(E.replay_of.is_(None))

    def nothing_error(self, connection: Connection) -> ToolglassError:
        if self.is_a_span:
            return ToolglassError(f"no exchange that offered tools or has gold is in {self.text}")
        text = storable(self.text.strip())
        for key in ("model", "channel", "upstream", "stack", "harness", "client", "replica"):
            if connection.scalar(select(E.id).where(E[key] == text, E.counted == 1).limit(1)):
                return ToolglassError(f"{text!r} is a {key}, and not a run; write {key}={text}")
        runs = connection.scalars(
            select(E.run).distinct().where(E.run.is_not(None)).order_by(E.run).limit(9)
        ).all()
        known = f"; the runs are {first_few(runs, 8)}" if runs else ""
        return ToolglassError(f"{self.text!r} matches no exchange that offered tools or has gold{known}")
