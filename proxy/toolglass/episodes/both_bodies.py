"""What only the bodies of two turns show. Their digests say when those are worth reading, which is seldom."""

from collections.abc import Collection, Iterator

from toolglass.episodes.between_turns import HistoryChange, changed_part, is_next_turn
from toolglass.episodes.digest import TurnDigest
from toolglass.episodes.own_reply import refused_part
from toolglass.verdicts import Verdict, prompt_size
from toolglass.verdicts.edits.missed import TurnBefore, missed_edit
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.observations import losses_of
from toolglass.verdicts.outcomes import FINISHED
from toolglass.verdicts.steps import steps_backwards
from toolglass_adapters.model.codes import Blame, FlagName

_MOST_CHARACTERS_PER_TOKEN = 6  # usually; more is cause to count
_FEWEST_TOKENS = 40
_RENDER_RESULTS = (
    "Have the harness send each result as one string, or serve the model with a chat template that renders "
    "tool results in this form."
)
_OR_A_LARGER_CONTEXT = " This server also drops old messages that do not fit, so check its context size."


def _hardly_grows(before: TurnDigest, turn: TurnDigest) -> bool:
    """Templates drop old reasoning, which hides growth."""
    if not (turn.results and turn.prompt_tokens and before.prompt_tokens) or before.replays_reasoning:
        return False
    growth, added = turn.prompt_tokens - before.prompt_tokens, turn.whole.size - before.whole.size
    is_only_added_to = turn.before_echo == before.whole and not changed_part(before, turn)
    return is_only_added_to and 0 < growth < added / _MOST_CHARACTERS_PER_TOKEN


def needs_both_bodies(before: TurnDigest, turn: TurnDigest) -> bool:
    return turn.has_missed_edit or (
        is_next_turn(before, turn) and (turn.is_refused or _hardly_grows(before, turn))
    )


def _lost_results(before: Facts, turn: Verdict) -> HistoryChange | None:
    facts, step = turn.facts, next(steps_backwards(turn.facts.request.messages), None)
    is_open = (
        turn.outcome in FINISHED
        and FlagName.PROMPT_TRUNCATED not in turn.flags
        and not facts.observed("prompt")
    )
    is_alike = (before.request.model, before.exchange.traits) == (facts.request.model, facts.exchange.traits)
    if not (step and is_open and is_alike) or any(call.kind == "server" for call in before.reply.calls):
        return None
    tokens = facts.reply.prompt_tokens or 0
    growth = tokens - (before.reply.prompt_tokens or 0)
    floor = sum(prompt_size.text_at_least(result.text) for result in step.results)
    may_count_only_the_new = floor <= tokens <= prompt_size.messages_at_most([step.turn, *step.answers])
    if floor < max(_FEWEST_TOKENS, 2 * growth) or may_count_only_the_new:
        return None
    evidence = (
        f"it grew by {growth:,} tokens since the turn before, and the new results need at least {floor:,}"
    )
    fix = _RENDER_RESULTS + (_OR_A_LARGER_CONTEXT if facts.stack and facts.stack.cuts_prompts else "")
    return HistoryChange(FlagName.PROMPT_TRUNCATED, evidence, fails=True, fix=fix)


def _unseen_by(before: Facts, flags: Collection[str]) -> Collection[int] | None:
    if FlagName.PROMPT_TRUNCATED not in flags:
        return ()
    lost = losses_of(before)
    is_as_sent = len(before.sent.messages) == len(before.request.messages)
    return {position for position, _ in lost.messages} if lost and lost.messages and is_as_sent else None


def _missed_edit(
    before: Verdict, flags: Collection[str], facts: Facts, has_lost_turns: bool
) -> HistoryChange | None:
    said = before.facts.said
    known = TurnBefore(
        [checked.call for checked in said.calls] if said and said.source != "sample" else None,
        _unseen_by(before.facts, flags),
        facts.has_whole_history and not has_lost_turns,
    )
    found = missed_edit(facts.request.messages, known)
    return found and HistoryChange(FlagName.EDIT_MISSED, str(found), party=found.blame)


def changes_in_bodies(
    before: Verdict,
    turn: Verdict,
    digests: tuple[TurnDigest, TurnDigest],
    flags_before: Collection[str],
    number: int,
) -> Iterator[HistoryChange]:
    """`number` is the turn's place in its episode."""
    if is_next_turn(*digests):
        if digests[1].is_refused and (part := refused_part(before.facts, turn)):
            yield HistoryChange(
                FlagName.OWN_REPLY_REFUSED, part, fails=True, replaces=FlagName.BROKEN_HISTORY
            )
        if _hardly_grows(*digests) and (lost := _lost_results(before.facts, turn)):
            yield lost
    if digests[1].has_missed_edit:
        yield from filter(
            None, [_missed_edit(before, flags_before, turn.facts, number > digests[1].turns + 1)]
        )


def changes_without_bodies(turn: TurnDigest, flags_before: Collection[str]) -> Iterator[HistoryChange]:
    if turn.has_missed_edit and {FlagName.CALL_ALTERED, FlagName.PROMPT_TRUNCATED}.intersection(flags_before):
        evidence = "the server had changed that turn's prompt or call, and no exact body is kept to show how"
        yield HistoryChange(FlagName.EDIT_MISSED, evidence, party=Blame.UNDETERMINED)
