"""What every route works with."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from toolglass.analysis.compare.comparison import Comparison
from toolglass.api.store import Store
from toolglass.errors import ToolglassError
from toolglass.web.background import BackgroundWork
from toolglass.web.params import CompareQuery
from toolglass.web.templates import render


@dataclass(frozen=True, slots=True)
class Site:
    store: Store
    base_url: str | None
    """The relay's, if one is running."""
    background: BackgroundWork = field(default_factory=BackgroundWork)

    def render(self, name: str, **values: object) -> str:
        shared = {"page": name, "base_url": self.base_url, "has_login": bool(self.store.settings.admin_token)}
        return render(f"{name}.html", **shared | values)

    def comparison(self, query: CompareQuery) -> Comparison:
        if not query.a or not query.b:
            raise ToolglassError("a and b must each name a run or a group")
        return self.store.compare(
            query.a, query.b, rate=query.rate, margin=query.margin, budget=query.budget, strata=query.strata
        )


def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


CurrentSite = Annotated[Site, Depends(_site)]
