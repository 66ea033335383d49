"""What every route works with."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from toolglass.analysis.compare.comparison import Comparison
from toolglass.config.location import spool_dir
from toolglass.config.settings import Settings
from toolglass.errors import ToolglassError
from toolglass.spool.backlog import is_behind
from toolglass.store.db.database import Database
from toolglass.store.query.comparison import build_comparison
from toolglass.store.query.selection import Selection
from toolglass.web.background import BackgroundWork
from toolglass.web.params import CompareQuery


@dataclass(frozen=True, slots=True)
class Site:
    settings: Settings
    database: Database
    base_url: str | None
    """The relay's, if one is running."""
    background: BackgroundWork = field(default_factory=BackgroundWork)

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


CurrentSite = Annotated[Site, Depends(_site)]
