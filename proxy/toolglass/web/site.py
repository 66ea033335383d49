"""What every route works with."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from toolglass.analysis.comparison import Comparison
from toolglass.config import Settings
from toolglass.errors import ToolglassError
from toolglass.store.backlog import is_behind
from toolglass.store.comparing import build_comparison
from toolglass.store.database import Database
from toolglass.store.location import spool_dir
from toolglass.store.selection import Selection
from toolglass.web.patience import Patience
from toolglass.web.queries import CompareQuery


@dataclass(frozen=True, slots=True)
class Site:
    settings: Settings
    database: Database
    base_url: str | None
    """The relay's, if one is running."""
    patience: Patience = field(default_factory=Patience)

    @property
    def is_behind(self) -> bool:
        return is_behind(spool_dir(self.settings))

    def comparison(self, query: CompareQuery) -> Comparison:
        if not query.a or not query.b:
            raise ToolglassError("a and b must each name a run or a group")
        sides = Selection(query.a), Selection(query.b)
        return build_comparison(self.database, *sides, query.rate, *query.limits(), query.strata)


def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


Here = Annotated[Site, Depends(_site)]
