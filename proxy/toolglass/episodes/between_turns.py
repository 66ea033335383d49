"""What takes two turns to see: what became of each call, and what the harness changed or lost."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from toolglass.episodes.digest import CallDigest, ResultDigest, TurnDigest
from toolglass.verdicts.checks import FLAGS
from toolglass.verdicts.diagnosis import Diagnosis, remark_on
from toolglass_adapters.model.codes import Blame, FlagName

_NOTABLE_TOKENS = 256  # stacks cache in blocks, and templates rewrite the last turn
_NOTABLE_SHARE = 0.25
_NOTABLE_PROMPT = 1024
_COMPACTED_TO = 0.9
_A_NEW_TRY_US = 3600 * 10**6  # after this, the same request is a rerun

_Echo = TypeVar("_Echo", CallDigest, ResultDigest)


class HistoryChange(NamedTuple):
    """A flag that a turn earns beside the turn before it."""

    flag: FlagName
    evidence: str
    """It quotes only what is stored already, so it needs no redacting."""
    fails: bool = False
    """Whether it fails the turn, as a wrong account of what the model did does."""
    party: Blame | None = None
    """For a flag whose party varies."""
    fix: str | None = None
    replaces: FlagName | None = None
    """A flag that the turn alone earned, and that this shows to be wrong."""


def is_next_turn(before: TurnDigest, turn: TurnDigest) -> bool:
    """A label can also put a side request next, and compacting leaves fewer turns."""
    ids = {call.id for call in before.made} - {0}
    is_related = turn.opening == before.opening or any(call.id in ids for call in turn.replayed)
    return turn.turns == before.turns + 1 and is_related and not (turn.is_partial or before.is_partial)


def _paired(made: Sequence[CallDigest], echoes: Sequence[_Echo], by_name: bool) -> list[_Echo | None]:
    """Each call's echo: by its id, or else in order by name, since some harnesses make their own ids."""
    counts = Counter(call.id for call in made)
    by_id = {echo.id: echo for echo in echoes if echo.id and counts[echo.id] == 1}
    waiting = [echo for echo in echoes if by_name and echo.id not in by_id]
    found: list[_Echo | None] = []
    for call in made:
        echo = by_id.get(call.id)
        if echo is None and (echo := next((one for one in waiting if one.name in (call.name, 0)), None)):
            waiting.remove(echo)
        found.append(echo)
    return found


def results_of(before: TurnDigest, turn: TurnDigest) -> dict[int, str]:
    """`ok` or `error` for each answered call of the turn before, by its position."""
    # Ids such as `call_0` recur, so alone they do not show that one turn follows the other.
    is_next = is_next_turn(before, turn)
    if not (is_next or turn.is_partial or turn.turns <= before.turns) or turn.whole == before.whole:
        return {}
    results = _paired(before.made, turn.results, by_name=is_next)
    return {
        call.position: "error" if result.is_error else "ok"
        for call, result in zip(before.made, results, strict=True)
        if result
    }


def _lost_calls(before: TurnDigest, turn: TurnDigest) -> Iterator[HistoryChange]:
    if not turn.replayed and turn.names_a_tool:
        return
    echoes = _paired(before.made, turn.replayed, by_name=True)
    for number, (call, echo) in enumerate(zip(before.made, echoes, strict=True), 1):
        if not call.valid:  # a harness does well to drop or mend a broken call
            continue
        which = f"call {number} of the {len(echoes)}" if len(echoes) > 1 else "the call"
        which += " that the model made"
        if echo is None:
            # With no result at all, a person may have cut the step short.
            if before.parallel or number == 1:
                yield HistoryChange(FlagName.HISTORY_LOST, f"{which} is not sent back", bool(turn.results))
        elif call.values and not echo.values:
            yield HistoryChange(FlagName.HISTORY_LOST, f"{which} is sent back without its arguments", True)
        elif echo.name != call.name:
            yield HistoryChange(FlagName.HISTORY_LOST, f"{which} is sent back under another name")
        elif not set(call.values) <= set(echo.values):
            yield HistoryChange(FlagName.HISTORY_LOST, f"{which} is sent back with other arguments")


def _makes_the_same_calls(before: TurnDigest, turn: TurnDigest) -> bool:
    made, again = ([(call.name, call.values) for call in one.made if call.valid] for one in (before, turn))
    return bool(made) and made == again


def _asks_again(before: TurnDigest, turn: TurnDigest) -> bool:
    """Other calls, an overlap or the same case would show a client that wants several samples."""
    first, again = before.repeatable, turn.repeatable
    if not (first and again and first.request == again.request):
        return False
    if not 0 <= again.started_us - first.ended_us < _A_NEW_TRY_US:
        return False
    is_one_case = first.case and first.case == again.case
    return not is_one_case and all(call.valid for call in before.made) and _makes_the_same_calls(before, turn)


def _forgets_the_turn(before: TurnDigest, turn: TurnDigest) -> bool:
    """Whether the history grew without the model's turn, to the effect that the model repeats that."""
    has_grown = turn.opening == before.opening and turn.whole.size > before.whole.size
    return (
        has_grown
        and turn.turns == before.turns
        and not turn.is_partial
        and _makes_the_same_calls(before, turn)
    )


def changed_part(before: TurnDigest, turn: TurnDigest) -> str | None:
    """What changed at the very start of the prompt."""
    if turn.before_echo.system != before.whole.system:
        return "the system prompt changed"
    if turn.tool_names != before.tool_names:
        return "the list of tools changed"
    if turn.tool_definitions != before.tool_definitions:
        return "a tool's definition changed"
    return "the tools came in another order" if turn.tool_order != before.tool_order else None


class Reread(NamedTuple):
    """The part of the turn before's prompt that the stack read again."""

    tokens: int | None
    """None if the stack does not say."""
    changed_part: str | None
    """None if the harness only added to the prompt."""


def reread_in(before: TurnDigest, turn: TurnDigest) -> Reread | None:
    """None if the turn does not go on from that prompt."""
    asks_for_a_summary = before.tool_names and not turn.tool_names
    is_compacted = turn.before_echo.size < before.whole.size * _COMPACTED_TO
    if asks_for_a_summary or is_compacted or not (turn.prompt_tokens and before.prompt_tokens):
        return None
    if not is_next_turn(before, turn):
        return None
    part = changed_part(before, turn)
    if turn.cached_tokens is None:
        return Reread(None, part)
    if part is None and turn.before_echo.dialogue != before.whole.dialogue:
        part = "an earlier message changed"
    return Reread(max(0, min(before.prompt_tokens, turn.prompt_tokens) - turn.cached_tokens), part)


def _missed_cache(before: TurnDigest, turn: TurnDigest) -> str | None:
    known, (cost, part) = before.prompt_tokens or 0, reread_in(before, turn) or (None, None)
    if cost is None:
        is_costly = part and known >= _NOTABLE_PROMPT
        return f"{part}, which can cost all {known:,} tokens of the turn before" if is_costly else None
    is_costly = part and cost >= max(_NOTABLE_TOKENS, known * _NOTABLE_SHARE)
    return f"{part}, and {cost:,} tokens of the turn before were read again" if is_costly else None


def changes_between(before: TurnDigest, turn: TurnDigest) -> list[HistoryChange]:
    """The flags that a turn earns, the worst first."""
    if _forgets_the_turn(before, turn):
        evidence = "the model's turn is not sent back, and it makes the same calls again"
        return [HistoryChange(FlagName.HISTORY_LOST, evidence, fails=True)]
    if _asks_again(before, turn):
        return [
            HistoryChange(FlagName.CALLS_UNANSWERED, "it sent the same request again instead", fails=True)
        ]
    if not is_next_turn(before, turn):
        return []
    found = sorted(_lost_calls(before, turn), key=lambda change: not change.fails)[:1]
    if before.reasoned and turn.replayed and turn.results and not turn.replays_reasoning:
        evidence = "the last calls came with reasoning, and are sent back without it"
        found.append(HistoryChange(FlagName.REASONING_DROPPED, evidence))
    if missed := _missed_cache(before, turn):
        found.append(HistoryChange(FlagName.CACHE_MISSED, missed))
    return found


def revised(diagnosis: Diagnosis, change: HistoryChange) -> Diagnosis:
    """A turn's diagnosis, given the worst of its changes."""
    flag = FLAGS[change.flag]
    remark = remark_on(flag, change.evidence, None, change.party)
    remark = remark._replace(remedy=change.fix or remark.remedy)
    is_settled = diagnosis.blame == flag.blame and diagnosis.cause is not None
    if change.fails and not is_settled and flag.outweighs(diagnosis.cause, diagnosis.blame):
        return remark._replace(cause=flag.name, blame=flag.blame)
    return diagnosis if diagnosis.cause or (diagnosis.reason and not change.party) else remark
