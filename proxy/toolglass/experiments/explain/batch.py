"""Explains recorded exchanges, each at the upstream that answered it."""

import asyncio
from collections.abc import Sequence

from toolglass.config.settings import Settings
from toolglass.errors import ToolglassError
from toolglass.experiments.client.resend import upstream_for, why_not_resendable
from toolglass.experiments.client.session import Session, UpstreamError
from toolglass.experiments.client.targets import with_upstreams
from toolglass.experiments.client.workers import Workers
from toolglass.experiments.explain.probe import Inquiry
from toolglass.recorder.observations import save_observations
from toolglass.store.db.database import Database
from toolglass_adapters.model.exchange import Exchange


class ExplainBatch:
    def __init__(
        self,
        exchanges: Sequence[Exchange],
        database: Database,
        settings: Settings,
        upstream: str | None,
        tries: int,
    ) -> None:
        self._database, self._tries = database, tries
        self.finished: list[str] = []
        self.problems: list[str] = []
        self._work: list[tuple[Exchange, str]] = []
        places = []
        for exchange in exchanges:
            if why := why_not_resendable(exchange):
                self.problems.append(f"exchange {exchange.id} cannot be sent again: {why}")
                continue
            places.append(upstream or upstream_for(exchange, settings))
            self._work.append((exchange, next(iter(with_upstreams(settings, places[-1:]).upstreams))))
        if not places:
            raise ToolglassError(self.problems[0])
        self.settings = with_upstreams(settings, places)

    async def run(self, session: Session, workers: Workers) -> None:
        stacks = {name: await session.stack_at(name) for name in self.settings.upstreams}

        async def one(item: tuple[Exchange, str]) -> None:
            exchange, upstream = item
            try:
                found = await Inquiry(exchange, session, upstream, stacks[upstream], self._tries).observe()
            except UpstreamError as error:
                self.problems.append(str(error))
            else:
                await asyncio.to_thread(
                    save_observations, self._database, exchange, found, self.settings.privacy
                )
                self.finished.append(exchange.id)
            workers.advance()

        await workers.each(self._work, one)
