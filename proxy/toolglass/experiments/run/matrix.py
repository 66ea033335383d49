"""A run over every combination of upstream, model and channel, with an optional screening stage."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import aclosing

from toolglass.analysis.reports.rates import Rate, rate_over
from toolglass.config.settings import Settings
from toolglass.errors import ToolglassError
from toolglass.experiments.client.session import Session, api_key
from toolglass.experiments.client.targets import Target, served_elsewhere
from toolglass.experiments.client.workers import Workers
from toolglass.experiments.own_tools.live_calls import LiveTools
from toolglass.experiments.run.jobs import Job, RunState, Sender, jobs_of
from toolglass.experiments.run.plan import Plan
from toolglass.experiments.run.suites import Suite, sample_of, with_edges_sampled
from toolglass.relay.routing import Router
from toolglass.relay.upstreams import Upstreams
from toolglass.store.db.database import Database
from toolglass.store.write.snapshots import Snapshot, save_snapshots
from toolglass_adapters.stacks.revealing import ModelFiles
from toolglass_adapters.wire.jsonio import JsonObject


async def served_targets(settings: Settings, targets: Sequence[Target]) -> list[Target]:
    upstreams, models = {one.upstream for one in targets}, [one.model for one in targets]
    if len(upstreams) == 1 or len(set(models)) == 1:
        return list(targets)
    async with aclosing(Upstreams(settings, Router(settings).routes.values())) as servers:
        listed = {name: await servers.own_session(name, api_key()).models() for name in upstreams}
    served = [one for one in targets if not served_elsewhere(one.model, listed[one.upstream], models)]
    if missing := set(models) - {one.model for one in served}:
        raise ToolglassError(f"no upstream lists the model {min(missing)!r}")
    return served


class Matrix:
    def __init__(
        self, name: str, plan: Plan, settings: Settings, targets: Sequence[Target], suites: Sequence[Suite]
    ) -> None:
        self.name, self._plan, self._settings, self._suites = name, plan, settings, suites
        everything, seed = [item for suite in suites for item in suite.items], plan.seed or 0
        self.items = with_edges_sampled(everything, plan.core_tools, plan.edge_sample, seed)
        self.jobs = {target: jobs_of(self.items, target, plan, settings) for target in targets}
        self.unsampled = len(everything) * plan.sends_of_each * len(targets)
        """How many jobs there would be with no sampling and no screening."""
        screens = plan.screen is not None and len(targets) > plan.keep
        self._sample = (
            {item.family for item in sample_of(self.items, plan.screen, seed)}
            if plan.screen and screens
            else set()
        )
        self.screened: dict[Target, Rate] = {}
        self.dropped: set[Target] = set()
        self.live: LiveTools | None = None
        """For a run with tasks for an MCP server."""
        self._files: dict[Target, ModelFiles] = {}

    @property
    def screening_jobs(self) -> list[Job]:
        return [job for jobs in self.jobs.values() for job in jobs if job.item.family in self._sample]

    @property
    def planned_jobs(self) -> list[Job]:
        """The jobs that the run sends. Target by target, so that a stack need not swap models in and out."""
        every = (job for jobs in self.jobs.values() for job in jobs)
        return [job for job in every if job.target not in self.dropped or job.item.family in self._sample]

    def requests(self, jobs: Sequence[Job]) -> int:
        """The most requests that jobs take. A task may end before its turns are spent."""
        return sum(self._plan.max_turns if job.item.task else 1 for job in jobs)

    def _screen(self, database: Database, sender: Sender) -> None:
        """Rates each target on the sample, and drops those that are behind.

        By what a harness would get, so a reply that the stack spoiled is not right. No answer is no evidence.
        """
        sender.score(self.screening_jobs)
        state = RunState(database, self.name)
        for target in self.jobs:
            results = (
                (job.item.family, state.result(job)) for job in self.screening_jobs if job.target == target
            )
            if rate := rate_over(
                ((family, bool(found.right) if found else None) for family, found in results), "beta"
            ):
                self.screened[target] = rate
        self.dropped = self.screened.keys() - survivors(self.screened, self._plan.keep)

    async def send(self, database: Database, session: Session, workers: Workers) -> None:
        state = RunState(database, self.name)
        self._files = await session.model_files(
            job.target for job in self.planned_jobs if not state.result(job)
        )
        if self.live is None:
            await self._send(database, Sender(database, self.name, self._plan), session, workers)
            return
        from toolglass.experiments.own_tools.mcp_server import mcp_server

        async with mcp_server(self.live.place) as server:
            await self._send(
                database, Sender(database, self.name, self._plan, (self.live, server)), session, workers
            )

    async def _send(self, database: Database, sender: Sender, session: Session, workers: Workers) -> None:
        if self._sample:
            await sender.send(self.screening_jobs, session, workers)
            if workers.stopping:
                return
            await session.stored()
            await asyncio.to_thread(self._screen, database, sender)
            workers.advance(sum(map(len, self.jobs.values())) - len(self.planned_jobs))
        await sender.send(
            [job for job in self.planned_jobs if job.item.family not in self._sample], session, workers
        )

    def _task_settings(self, suite: Suite) -> JsonObject:
        found: JsonObject = (
            {"max_turns": self._plan.max_turns} if any(one.task for one in suite.items) else {}
        )
        return found | (self._plan.live_settings if any(one.case.answers for one in suite.items) else {})

    def finish(self, database: Database) -> None:
        """Scores what was sent, and keeps the snapshot."""
        Sender(database, self.name, self._plan).score([job for jobs in self.jobs.values() for job in jobs])
        channels, sampling = self._settings.all_channels(), self._plan.shaping | {"seed": self._plan.seed}
        made_with = (
            Snapshot(
                one.upstream,
                one.model,
                channels[one.channel],
                suite.name,
                suite.digest,
                sampling | self._task_settings(suite),
                self._files.get(one),
            )
            for one in self.jobs
            for suite in self._suites
        )
        save_snapshots(database, self.name, made_with)


def survivors(rates: Mapping[Target, Rate], keep: int) -> set[Target]:
    """The best few, and any other whose interval overlaps the leader's."""
    ranked = sorted(rates, key=lambda one: -rates[one].mean)
    return {
        one for place, one in enumerate(ranked) if place < keep or rates[one].high >= rates[ranked[0]].low
    }
