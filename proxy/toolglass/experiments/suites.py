"""Sends a suite's cases to a stack, and scores what comes back."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

import httpx
from sqlalchemy import select

from toolglass.config import Settings
from toolglass.errors import ToolglassError
from toolglass.experiments.local_relay import local_relay
from toolglass.store.database import Database
from toolglass.store.gold import attach_gold
from toolglass.store.schema import exchanges
from toolglass_adapters.gold import Case
from toolglass_adapters.jsonio import JsonObject, as_object, dumps, load_object
from toolglass_adapters.protocols.base import error_in

BUILT_IN = {"basics": Path(__file__).with_name("basics.jsonl")}
KEY_VARIABLES = ("TOOLGLASS_API_KEY", "OPENAI_API_KEY")

_GIVE_UP_AFTER = 5
_NO_ANSWER = ("transport_error", "client_abort", "proxy_refused")
_TRY_AGAIN_STATUSES = (401, 403, 404, 408, 429, 502, 503, 504)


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
    model: str
    repeats: int = 1
    concurrency: int = 4
    seed: int | None = None
    fields: JsonObject = field(default_factory=dict)
    """Sampling settings and the like, for every request."""

    def jobs(self, cases: Sequence[Case], settings: Settings) -> list[Job]:
        """An episode's name holds all that shapes its request, so a run resumes only what is the same."""
        upstreams = [upstream.address for upstream in settings.named_upstreams().values()]
        channel = repr((settings.all_channels()[settings.channel], settings.model_channels))
        setup = dumps([upstreams, channel, self.model, self.seed, self.fields], sort_keys=True)
        asked = [sha256(setup + dumps([case.messages, case.gold.tools])).hexdigest()[:8] for case in cases]
        return [
            Job(f"{case.id[:170]}#{repeat}@{digest}", case, repeat)
            for repeat in range(1, self.repeats + 1)
            for case, digest in zip(cases, asked, strict=True)
        ]

    def body(self, job: Job) -> bytes:
        request: JsonObject = {"model": self.model, "messages": job.case.messages, **self.fields}
        if job.case.gold.tools:
            request["tools"] = job.case.gold.tools
        if self.seed is not None:
            request["seed"] = self.seed + job.repeat - 1
        return dumps(request)


def _recorded(database: Database, run: str) -> list[tuple[str, str, bool]]:
    """Each exchange's id and episode, and whether it is an answer that asking again should not replace."""
    columns = exchanges.c
    query = select(columns.id, columns.episode_name, columns.outcome, columns.status).where(
        columns.run == run
    )
    with database.reading() as connection:
        return [
            (exchange_id, episode, outcome not in _NO_ANSWER and status not in _TRY_AGAIN_STATUSES)
            for exchange_id, episode, outcome, status in connection.execute(query)
        ]


def unfinished(database: Database, run: str, jobs: Sequence[Job]) -> list[Job]:
    done = {episode for _, episode, answered in _recorded(database, run) if answered}
    return [job for job in jobs if job.episode not in done]


def score_run(database: Database, run: str, jobs: Sequence[Job]) -> None:
    cases = {job.episode: job.case for job in jobs}
    attach_gold(
        database,
        {found: cases[episode] for found, episode, _ in _recorded(database, run) if episode in cases},
    )


def _hopeless(response: httpx.Response) -> str | None:
    """Why no case can be expected to do better than this one, if that is so."""
    error = load_object(response.content) or {} if response.is_error else {}
    if response.status_code == 401:
        return f"the upstream wants another API key; set {KEY_VARIABLES[0]}"
    unreachable = as_object(error.get("error")).get("code") in ("upstream_unreachable", "upstream_timeout")
    return error_in(error) if unreachable else None


class Sender:
    def __init__(self, run: SuiteRun, progress: Callable[[int], None]) -> None:
        self._run, self._progress = run, progress
        self._sent, self._stopping = 0, False
        self._failures: list[str] = []
        key = next(filter(None, map(os.environ.get, KEY_VARIABLES)), "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ToolglassError(
                f"the key in {' or '.join(KEY_VARIABLES)} has characters that no header can hold"
            )
        self._headers = {"content-type": "application/json", "x-toolglass-run": run.name}
        self._headers.update({"authorization": f"Bearer {key}"} if key else {})

    def stop(self) -> None:
        """Send no more, and let the requests in flight finish."""
        self._stopping = True

    async def _work(self, client: httpx.AsyncClient, waiting: Iterator[Job]) -> None:
        while not self._stopping and (job := next(waiting, None)):
            labels = {"x-toolglass-episode": job.episode, "x-toolglass-case": job.case.id}
            headers = {name.encode(): value.encode() for name, value in (self._headers | labels).items()}
            try:
                response = await client.post(
                    "/v1/chat/completions", content=self._run.body(job), headers=headers
                )
            except httpx.HTTPError:  # the reply broke off, and the relay has recorded that
                self._failures.clear()
            else:
                failure = _hopeless(response)
                self._failures = [*self._failures, failure] if failure else []
            self._stopping |= len(self._failures) >= _GIVE_UP_AFTER
            self._sent += 1
            self._progress(self._sent)

    async def send(self, settings: Settings, database: Database, jobs: Sequence[Job]) -> None:
        """Raises if the upstream turns out to be dead. Everything sent is stored either way."""
        waiting = iter(jobs)
        async with local_relay(settings, database) as client, asyncio.TaskGroup() as workers:
            for _ in range(self._run.concurrency):
                workers.create_task(self._work(client, waiting))
        if self._failures and len(self._failures) >= min(_GIVE_UP_AFTER, self._sent):
            raise ToolglassError(f"{self._failures[-1]}. To resume, add --run {self._run.name}")
