"""Explains recorded exchanges, each at the upstream that answered it."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from toolglass.config.settings import Settings
from toolglass.errors import ToolglassError
from toolglass.experiments.client.resend import as_sent, upstream_for, why_not_resendable
from toolglass.experiments.client.session import Session, UpstreamError
from toolglass.experiments.client.targets import with_upstreams
from toolglass.experiments.client.workers import Workers
from toolglass.experiments.explain.experiments import Experiments
from toolglass.experiments.explain.probe import Inquiry
from toolglass.experiments.variants.fault import Fault, fault_of
from toolglass.experiments.variants.trials import OutOfRequestsError, Trials, token_limit_for
from toolglass.recorder.observations import save_observations
from toolglass.store.db.database import Database
from toolglass.verdicts import Verdict, classify
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.model.observation import OF_THE_PROMPT, WITNESSED, Observation

_NO_REPLY = (Outcome.TRANSPORT_ERROR, Outcome.CLIENT_ABORT, Outcome.PROXY_REFUSED)


def _fault_to_test(verdict: Verdict) -> Fault | None:
    """None where the model is known to be at fault, or a channel's own prompt is what failed."""
    facts = verdict.facts
    if verdict.blame == Blame.MODEL or facts.wants_text_calls or verdict.outcome in _NO_REPLY:
        return None
    if verdict.diagnosis.cause == FlagName.GRAMMAR_FORCED:  # no reply shows by itself that this is gone
        return None
    may_lack_a_call = verdict.outcome == Outcome.PROSE and facts.sent.tools and not facts.prose_is_rightful
    return Fault(Outcome.PROSE, verdict) if may_lack_a_call and not verdict.blame else fault_of(verdict)


class ExplainBatch:
    def __init__(
        self,
        exchanges: Sequence[Exchange],
        database: Database,
        settings: Settings,
        upstream: str | None,
        tries: int,
        budget: int,
    ) -> None:
        self._database, self._tries, self._budget = database, tries, budget
        self.unfinished: list[str] = []
        """Those of the finished ones whose budget ran out."""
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

    async def _examine(self, exchange: Exchange, trials: Trials, found: list[Observation]) -> None:
        await trials.recover_from(classify(exchange))
        await Inquiry(exchange, trials, self._tries).observe(found)
        witnessed = [one for one in exchange.observations if one.kind in (*WITNESSED, *OF_THE_PROMPT)]
        verdict = classify(replace(exchange, observations=[*witnessed, *found]))
        if all(one.applies for one in found) and (fault := _fault_to_test(verdict)):
            request = as_sent(verdict.facts)
            limited = request.protocol.with_token_limit(request.parsed, token_limit_for(verdict))
            await Experiments(trials, request.with_body(limited), fault, found).run()

    async def run(self, session: Session, workers: Workers) -> None:
        stacks = {name: await session.stack_at(name) for name in self.settings.upstreams}

        async def one(item: tuple[Exchange, str]) -> None:
            (exchange, upstream), found = item, list[Observation]()
            trials = Trials(session, workers, stacks[upstream], upstream, "explain", self._budget)
            try:
                await self._examine(exchange, trials, found)
            except OutOfRequestsError:
                self.unfinished += [] if workers.stopping else [exchange.id]
            except UpstreamError as error:
                self.problems.append(str(error))
            if found:
                await asyncio.to_thread(
                    save_observations, self._database, exchange, found, self.settings.privacy
                )
                self.finished.append(exchange.id)
            workers.advance(trials.left)

        await workers.each(self._work, one)
