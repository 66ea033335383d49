"""Sends recorded requests again. Each keeps its recorded history, so no tool is executed."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from toolglass.analysis.compare import pairing
from toolglass.analysis.compare.comparison import Comparison, EarlyStop, gain_sign
from toolglass.analysis.compare.pairing import Row
from toolglass.analysis.stats.sampling import Budget
from toolglass.analysis.stats.sequential import SequentialTest
from toolglass.config.settings import Settings
from toolglass.errors import Option, ToolglassError
from toolglass.experiments.client.digests import target_digest
from toolglass.experiments.client.resend import resent
from toolglass.experiments.client.session import Session, answered
from toolglass.experiments.client.targets import Target
from toolglass.experiments.client.workers import Workers
from toolglass.recorder.gold import copy_gold
from toolglass.store.db.database import Database
from toolglass.store.query.comparison import build_comparison, rows_by_id
from toolglass.store.query.exchanges import load_exchanges
from toolglass.store.query.runs import recorded_in
from toolglass.store.query.selection import Selection
from toolglass.store.write.snapshots import Snapshot, save_snapshots
from toolglass.verdicts.outcomes import is_answer
from toolglass_adapters.stacks.revealing import ModelFiles


class ReplayRequest(NamedTuple):
    """One request of a replay."""

    source_id: str
    original_id: str
    """The first sending of the request, which differs from the source in a replay of a replay."""
    target: Target
    episode: str


class ReplaySource(NamedTuple):
    row: Row
    original_id: str
    target: Target
    """Where it went the first time."""


class Variation(NamedTuple):
    """What a replay changes. None keeps what each request had."""

    upstream: str | None
    model: str | None
    channel: str | None

    def applied(self, to: Target) -> Target:
        return Target(self.upstream or to.upstream, self.model or to.model, self.channel or to.channel)

    def __str__(self) -> str:
        return "+".join(filter(None, (self.model, self.channel, self.upstream))) or "repeat"


def _episode_name(source: ReplaySource, target: Target, repeat: int) -> str:
    """The name of a replayed episode. It holds the target, so that a run resumes only what is the same."""
    return f"{source.row.episode}#{repeat}@{target_digest(target)}"


@dataclass(slots=True)
class ReplayUnit:
    """An episode, or all those of a case, with their repeats: what one bet is placed on."""

    rows: list[Row]
    episodes: list[list[ReplayRequest]]

    @property
    def sends(self) -> Iterator[ReplayRequest]:
        return (send for episode in self.episodes for send in episode)


def _unit(sources: Sequence[ReplaySource], variation: Variation, repeats: int) -> ReplayUnit:
    episodes: dict[tuple[str, int], list[ReplayRequest]] = {}
    for repeat in range(1, repeats + 1):
        for source in sources:
            target = variation.applied(source.target)
            sends = episodes.setdefault((source.row.episode, repeat), [])
            name = sends[0].episode if sends else _episode_name(source, target, repeat)
            sends.append(ReplayRequest(source.row.id, source.original_id, target, name))
    return ReplayUnit([source.row for source in sources], list(episodes.values()))


@dataclass(slots=True)
class StoppingRule:
    rate: str
    test: SequentialTest
    next_unit: int = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Replay:
    """One new run. `units` are in the order in which they are sent, and bet on."""

    def __init__(
        self,
        database: Database,
        name: str,
        units: Sequence[Sequence[ReplaySource]],
        variation: Variation,
        repeats: int,
    ) -> None:
        self._database, self.name = database, name
        self._units = [_unit(sources, variation, repeats) for sources in units]
        self.stopping_rule: StoppingRule | None = None
        self._files: dict[Target, ModelFiles] = {}
        before, targets = (
            recorded_in(database, name),
            {send.episode.rpartition("@")[2] for send in self.sends},
        )
        if any(
            one.replay_of is None or (one.episode or "").rpartition("@")[2] not in targets for one in before
        ):
            raise ToolglassError(
                f"the run {name!r} holds other traffic; give the replay a ", Option("name"), " of its own"
            )
        self._answers = {
            (one.replay_of, one.episode): one.id for one in before if is_answer(one.outcome, one.status)
        }

    def _answer_to(self, send: ReplayRequest) -> str | None:
        return self._answers.get((send.original_id, send.episode))

    @property
    def sends(self) -> list[ReplayRequest]:
        return [send for unit in self._units for send in unit.sends]

    @property
    def waiting(self) -> int:
        return sum(not self._answer_to(send) for send in self.sends)

    @property
    def decided(self) -> bool:
        return self.stopping_rule is not None and self.stopping_rule.test.over

    def compared(
        self, source: Selection, rate: str | None, margin: float, budget: Budget | None, strata: str
    ) -> Comparison:
        sides = self._database, source, Selection(self.name)
        if self.stopping_rule is None:
            return build_comparison(*sides, rate, margin, budget, strata)
        found, test, total = build_comparison(*sides, rate, margin), self.stopping_rule.test, len(self.sends)
        saved = self.waiting / total if test.over else 0
        found.verdict = test.answer
        found.stopping = EarlyStop(
            test.over, test.within_margin, test.units, total - self.waiting, total, saved
        )
        return found

    def finish(self, settings: Settings) -> None:
        """Carries the gold over, and keeps the snapshot."""
        channels, targets = settings.all_channels(), {send.target for send in self.sends}
        save_snapshots(
            self._database,
            self.name,
            [
                Snapshot(one.upstream, one.model, channels[one.channel], files=self._files.get(one))
                for one in targets
            ],
        )
        sources = {(send.original_id, send.episode): send.source_id for send in self.sends}
        found = (
            (one.id, (one.replay_of or "", one.episode or ""))
            for one in recorded_in(self._database, self.name)
        )
        copy_gold(self._database, {new: sources[key] for new, key in found if key in sources})

    def _bet(self, stopping_rule: StoppingRule, unit: ReplayUnit) -> None:
        new = {found: send.source_id for send in unit.sends if (found := self._answer_to(send))}
        copy_gold(self._database, new)
        pairs = pairing.pairs_of(unit.rows, rows_by_id(self._database, list(new)), "request")
        for before, after in pairing.unit_values(pairs, stopping_rule.rate)[0].values():
            stopping_rule.test.add(gain_sign(stopping_rule.rate) * (after - before))

    async def _bet_on_finished(self, session: Session) -> None:
        """Adds the finished units to the sequential test.

        In the order that was fixed beforehand. The order of finishing could depend on the results.
        """
        if (stopping_rule := self.stopping_rule) is None:
            return
        async with stopping_rule.turn:
            while stopping_rule.next_unit < len(self._units) and not stopping_rule.test.over:
                unit = self._units[stopping_rule.next_unit]
                if not all(map(self._answer_to, unit.sends)):
                    return
                await session.stored()
                await asyncio.to_thread(self._bet, stopping_rule, unit)
                stopping_rule.next_unit += 1

    async def _send(self, send: ReplayRequest, session: Session, workers: Workers) -> None:
        with self._database.reading() as connection:
            [exchange] = load_exchanges(connection, [send.source_id])
        body, path, headers = resent(exchange, send.target.model)
        labels = {
            "run": self.name,
            "episode": send.episode,
            "case": exchange.case,
            "replay-of": send.original_id,
        }
        verdict = await session.ask_with_retries(send.target, body, labels, path, headers)
        workers.note(send.target, verdict)
        workers.advance()
        if answered(verdict):
            self._answers[send.original_id, send.episode] = verdict.facts.exchange.id

    async def run(self, session: Session, workers: Workers) -> None:
        self._files = await session.model_files(one.target for one in self.sends if not self._answer_to(one))

        async def in_order(episode: list[ReplayRequest]) -> None:
            for send in episode:
                if not self._answer_to(send) and not self.decided and workers.may_ask(send.target):
                    await self._send(send, session, workers)
            await self._bet_on_finished(session)

        await self._bet_on_finished(session)
        await workers.each((episode for unit in self._units for episode in unit.episodes), in_order)


async def replay_all(replays: Sequence[Replay], session: Session, workers: Workers) -> None:
    """One after another, so that a stack need not swap models in and out."""
    for replay in replays:
        await replay.run(session, workers)
