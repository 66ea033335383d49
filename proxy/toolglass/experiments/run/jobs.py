"""One case or task for one target: its name, its requests, and what became of it."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from toolglass.analysis.reports.tasks import TaskResult
from toolglass.config.settings import Settings
from toolglass.experiments.client.digests import job_digest, setup_bytes
from toolglass.experiments.client.session import Session, answered
from toolglass.experiments.client.targets import Target
from toolglass.experiments.client.workers import Workers
from toolglass.experiments.own_tools.live_calls import LiveEpisode, LiveTools
from toolglass.experiments.run.plan import Plan
from toolglass.experiments.run.suites import Item
from toolglass.experiments.run.warning_prompt import with_warning
from toolglass.experiments.tasks import Task
from toolglass.experiments.tasks.loop import run_episode
from toolglass.recorder.gold import attach_gold
from toolglass.recorder.privacy import private_text
from toolglass.store.db.database import Database
from toolglass.store.query.runs import RunExchange, recorded_in
from toolglass.store.write.tasks import save_task_result
from toolglass.verdicts import Verdict
from toolglass.verdicts.outcomes import is_answer
from toolglass_adapters.wire.jsonio import JsonObject, dumps

if TYPE_CHECKING:
    from toolglass.experiments.own_tools.mcp_server import McpServer

_RESTART = "~"


@dataclass(frozen=True, slots=True)
class Job:
    episode: str
    item: Item
    target: Target
    repeat: int


def jobs_of(items: Sequence[Item], target: Target, plan: Plan, settings: Settings) -> list[Job]:
    """The jobs of one target.

    An episode's name holds all that shapes its requests, so a run resumes only what is the same.
    """
    address, channel = (
        settings.named_upstreams()[target.upstream].address,
        settings.all_channels()[target.channel],
    )
    setup = setup_bytes(address, channel, target.model, plan.seed, plan.shaping)
    digests = [
        job_digest(setup, item.case, plan.max_turns if item.task else None, plan.live_settings)
        for item in items
    ]
    return [
        Job(f"{item.case.id[:170]}#{repeat}@{digest}", item, target, repeat)
        for repeat in range(1, plan.sends_of_each + 1)
        for item, digest in zip(items, digests, strict=True)
    ]


class RunState:
    """What a run held when this was read."""

    def __init__(self, database: Database, run: str) -> None:
        self._sent: dict[str, list[RunExchange]] = defaultdict(list)
        for one in recorded_in(database, run):
            stem, at, digest = (one.episode or "").rpartition("@")
            self._sent[stem + at + digest.partition(_RESTART)[0]].append(one)

    def of(self, job: Job) -> list[RunExchange]:
        return self._sent.get(job.episode, [])

    def ran_otherwise(self, jobs: Sequence[Job]) -> Job | None:
        """A job that the run holds for the same target with other settings, if any."""
        planned = {job.episode for job in jobs}
        others = {
            (episode.rpartition("@")[0], sent[0].upstream, sent[0].model, sent[0].channel)
            for episode, sent in self._sent.items()
            if episode not in planned and any(is_answer(one.outcome, one.status) for one in sent)
        }
        for job in jobs:
            target = job.target
            if (job.episode.rpartition("@")[0], target.upstream, target.model, target.channel) in others:
                return job
        return None

    def result(self, job: Job) -> RunExchange | None:
        found = (
            one
            for one in self.of(job)
            if (
                one.ending not in (None, "broken_off")
                if job.item.task
                else is_answer(one.outcome, one.status)
            )
        )
        return next(found, None)

    def label(self, job: Job) -> str:
        """The episode label for a job's requests.

        A task that was broken off part-way starts again as another episode.
        """
        begun = {one.episode for one in self.of(job) if is_answer(one.outcome, one.status)}
        return f"{job.episode}{_RESTART}{len(begun) + 1}" if begun else job.episode


Live: TypeAlias = tuple[LiveTools, "McpServer"]


class Sender:
    def __init__(self, database: Database, run: str, plan: Plan, live: Live | None = None) -> None:
        self._database, self._run, self._plan, self._live = database, run, plan, live

    def _body(self, job: Job, messages: list[JsonObject]) -> bytes:
        messages = with_warning(messages) if self._plan.warning_prompt else messages
        request: JsonObject = {"model": job.target.model, "messages": messages, **self._plan.fields}
        if job.item.case.gold.tools:
            request["tools"] = job.item.case.gold.tools
        if job.item.seed is not None:
            request["seed"] = job.item.seed
        elif self._plan.seed is not None:
            request["seed"] = self._plan.seed + job.repeat - 1
        return dumps(request)

    async def _episode(
        self, job: Job, task: Task, ask: Callable[[list[JsonObject]], Awaitable[Verdict | None]]
    ) -> TaskResult:
        if not (task.case.answers and self._live):
            return await run_episode(task, ask, task.run_in_memory, self._plan.max_turns)
        episode = LiveEpisode(*self._live, f"{task.case.id} {job.repeat} {self._plan.seed}")
        return episode.ended(await run_episode(task, ask, episode.run, self._plan.max_turns))

    async def send(self, jobs: Sequence[Job], session: Session, workers: Workers) -> None:
        state = RunState(self._database, self._run)

        async def ask(job: Job, messages: list[JsonObject]) -> Verdict | None:
            has_no_tools = job.item.case.answers and self._live and self._live[0].gone
            if has_no_tools or not workers.may_ask(job.target):
                return None
            labels = {"run": self._run, "episode": state.label(job), "case": job.item.case.id}
            asking = (
                session.ask_with_retries if job.item.task else session.ask
            )  # a task would have to start again
            workers.note(job.target, verdict := await asking(job.target, self._body(job, messages), labels))
            return verdict

        async def execute(job: Job, task: Task) -> None:
            sent: list[str] = []

            async def step(messages: list[JsonObject]) -> Verdict | None:
                verdict = await ask(job, messages)
                sent.extend([verdict.facts.exchange.id] if verdict else [])
                return verdict if verdict and answered(verdict) else None

            result, earlier = await self._episode(job, task, step), [one.id for one in state.of(job)]
            private = partial(private_text, privacy=session.settings.privacy)
            result = result._replace(answer=private(result.answer), expected=private(result.expected))
            if sent:
                await session.stored()
                await asyncio.to_thread(save_task_result, self._database, sent[0], task.case, result, earlier)

        async def one(job: Job) -> None:
            await (execute(job, job.item.task) if job.item.task else ask(job, job.item.case.messages))
            workers.advance()

        await workers.each([job for job in jobs if not state.result(job)], one)

    def score(self, jobs: Sequence[Job]) -> None:
        state = RunState(self._database, self._run)
        attach_gold(
            self._database,
            {one.id: job.item.case for job in jobs if not job.item.task for one in state.of(job)},
        )
