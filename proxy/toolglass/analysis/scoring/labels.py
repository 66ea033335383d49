"""Decides which recorded exchanges a suite's cases belong to, and which episodes a file's rewards do."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from toolglass.episodes.keys import Conversation, conversation_of
from toolglass_adapters.formats.gold import Case
from toolglass_adapters.formats.rewards import Reward
from toolglass_adapters.protocols import CHAT

_TASK_AND_TRIAL = re.compile(r"(?:task[\W_]?)?(.+?)[\W_]+(?:trial[\W_]?)?(\d{1,6})")


class RecordedTurn(NamedTuple):
    id: str
    episode_id: str
    turn: int
    case_id: str | None
    conversation: Conversation | None
    """Only for an exchange with no case label."""


@dataclass(slots=True)
class GoldMatches:
    by_label: dict[str, Case] = field(default_factory=dict)
    by_messages: dict[str, Case] = field(default_factory=dict)
    ambiguous: int = 0
    """Exchanges that several cases fit."""
    unmatched: int = 0


def _fitting(recorded: Conversation, candidates: list[tuple[Conversation, Case]]) -> list[Case]:
    """The cases that fit a recorded conversation.

    A harness may add a system prompt, or put the tools into one. Other tools would make other gold.
    """
    fitting = [pair for pair in candidates if pair[0].tools == recorded.tools]
    if not fitting and not recorded.tools:
        fitting = candidates
    return [case for _, case in [pair for pair in fitting if pair[0].system == recorded.system] or fitting]


def match_gold(cases: Sequence[Case], exchanges: Sequence[RecordedTurn]) -> GoldMatches:
    by_id, by_dialogue = {case.id: case for case in cases}, defaultdict(list)
    for case in cases if any(one.case_id is None for one in exchanges) else ():
        conversation = conversation_of(
            CHAT.read_request({"messages": case.messages, "tools": case.gold.tools})
        )
        by_dialogue[conversation.dialogue].append((conversation, case))
    first_turns: dict[tuple[str, str | None], int] = {}
    for one in exchanges:
        first_turns[one.episode_id, one.case_id] = min(
            one.turn, first_turns.get((one.episode_id, one.case_id), one.turn)
        )
    matches = GoldMatches()
    for one in exchanges:
        if labelled := by_id.get(one.case_id or ""):
            if one.turn - first_turns[one.episode_id, one.case_id] + 1 == labelled.turn:
                matches.by_label[one.id] = labelled
            continue
        found = (
            _fitting(one.conversation, by_dialogue.get(one.conversation.dialogue, []))
            if one.conversation
            else []
        )
        if len(found) == 1:
            matches.by_messages[one.id] = found[0]
        matches.ambiguous += len(found) > 1
        matches.unmatched += not found
    return matches


class Episode(NamedTuple):
    id: str
    name: str | None
    run: str | None
    case_id: str | None


class RewardMatcher:
    def __init__(self, episodes: Iterable[Episode], first_trial: int) -> None:
        """The episodes are in starting order. The file counts its trials from `first_trial`."""
        self._first_trial = first_trial
        self._index: dict[tuple[object, ...], list[Episode]] = defaultdict(list)
        for episode in episodes:
            for key in {("name", episode.id), ("name", episode.name), ("case", episode.case_id)}:
                self._index[key].append(episode)
            if parts := _TASK_AND_TRIAL.fullmatch(episode.name or ""):
                self._index["trial", parts[1], int(parts[2])].append(episode)

    def _under(self, reward: Reward, *key: object) -> list[Episode]:
        return [episode for episode in self._index.get(key, []) if reward.run in (None, episode.run)]

    def match(self, reward: Reward) -> tuple[str, list[Episode]]:
        """The rule that was used, and the episodes that fit. Only a single one is a match."""
        if reward.episode is not None:
            return "by_name", self._under(reward, "name", reward.episode)
        if named := self._under(reward, "trial", reward.task, reward.trial):
            return "by_name", named
        of_case = self._under(reward, "case", reward.task)
        if reward.trial is None or len({episode.run for episode in of_case}) > 1:
            return "by_case", of_case
        # An episode whose name gives its trial is no other trial's.
        unnamed = [one for one in of_case if not _TASK_AND_TRIAL.fullmatch(one.name or "")]
        position = reward.trial - self._first_trial
        return "by_order", unnamed[position : position + 1] if len(unnamed) == len(of_case) else []
