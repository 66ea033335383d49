"""Sends a suite's cases to a stack, and scores what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from toolglass.classify.outcomes import is_answer
from toolglass.config import Settings
from toolglass.experiments.session import Session
from toolglass.experiments.targets import Target
from toolglass.experiments.workers import Workers
from toolglass.store.database import Database
from toolglass.store.gold import attach_gold
from toolglass.store.runs import recorded_in
from toolglass_adapters.gold import Case
from toolglass_adapters.jsonio import JsonObject, dumps

BUILT_IN = {"basics": Path(__file__).with_name("basics.jsonl")}


def suite_path(suite: str) -> Path:
    """A file of that name wins over a built-in suite."""
    return Path(suite) if Path(suite).is_file() else BUILT_IN.get(suite, Path(suite))


@dataclass(frozen=True, slots=True)
class Job:
    episode: str
    case: Case
    repeat: int


@dataclass(frozen=True, slots=True)
class SuiteRun:
    name: str
    target: Target
    repeats: int = 1
    seed: int | None = None
    fields: JsonObject = field(default_factory=dict)
    """Sampling settings and the like, for every request."""

    def jobs(self, cases: Sequence[Case], settings: Settings) -> list[Job]:
        """An episode's name holds all that shapes its request, so a run resumes only what is the same."""
        address = settings.named_upstreams()[self.target.upstream].address
        channel = repr(settings.all_channels()[self.target.channel])
        setup = dumps([address, channel, self.target.model, self.seed, self.fields], sort_keys=True)
        asked = [sha256(setup + dumps([case.messages, case.gold.tools])).hexdigest()[:8] for case in cases]
        return [
            Job(f"{case.id[:170]}#{repeat}@{digest}", case, repeat)
            for repeat in range(1, self.repeats + 1)
            for case, digest in zip(cases, asked, strict=True)
        ]

    def body(self, job: Job) -> bytes:
        request: JsonObject = {"model": self.target.model, "messages": job.case.messages, **self.fields}
        if job.case.gold.tools:
            request["tools"] = job.case.gold.tools
        if self.seed is not None:
            request["seed"] = self.seed + job.repeat - 1
        return dumps(request)

    async def send(self, jobs: Sequence[Job], session: Session, workers: Workers) -> None:
        async def one(job: Job) -> None:
            if workers.may_ask(self.target):
                labels = {"run": self.name, "episode": job.episode, "case": job.case.id}
                workers.note(self.target, await session.ask(self.target, self.body(job), labels))
                workers.advance()

        await workers.each(jobs, one)


def unfinished(database: Database, run: str, jobs: Sequence[Job]) -> list[Job]:
    done = {one.episode for one in recorded_in(database, run) if is_answer(one.outcome, one.status)}
    return [job for job in jobs if job.episode not in done]


def score_run(database: Database, run: str, jobs: Sequence[Job]) -> None:
    cases = {job.episode: job.case for job in jobs}
    attach_gold(
        database, {one.id: cases[one.episode] for one in recorded_in(database, run) if one.episode in cases}
    )
