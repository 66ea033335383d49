"""What the observations of the prompt, and `explain`'s samples, show.

Only those that still apply are read.
"""

from dataclasses import replace

from toolglass.util.text import clip
from toolglass.verdicts import prompt_size
from toolglass.verdicts.calls import CheckedCall, check_call
from toolglass.verdicts.checks.prompt import never_shown, skipped_tools
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.outcomes import FINISHED
from toolglass.verdicts.prompt_losses import PromptLosses, losses, losses_by_key
from toolglass.verdicts.tools_in_prompt import ToolsInPrompt, tools_in_prompt
from toolglass_adapters.dialects import read_text
from toolglass_adapters.model.codes import FlagName, Outcome
from toolglass_adapters.model.observation import Observation, ObservationKind
from toolglass_adapters.model.turn import Call


def signature(calls: list[Call]) -> list[tuple[str, object]]:
    """What two replies must share to have made the same calls."""
    return [(call.name, call.arguments) for call in calls]


def calls_written(facts: Facts, observation: Observation) -> list[CheckedCall]:
    tools = facts.request.tools
    return [
        check_call(one, tools) for one in read_text(observation.text, "", tools, cut=observation.cut).calls
    ]


def describe(calls: list[CheckedCall], *, briefly: bool = False) -> str:
    """Completes "the model wrote …"."""
    if not calls:
        return "no call"
    worst = next((checked for checked in calls if checked.fault), calls[0])
    name = f" to {clip(worst.call.name, 80)}" if worst.call.name else ""
    if not worst.fault:
        return f"a valid call{name}"
    return f"a call{name} that fails" if briefly else f"a call{name} that fails: {worst.problem}"


def losses_of(facts: Facts) -> PromptLosses | None:
    """What the model was not shown, if anything is known of its prompt."""
    if prompt := facts.observed("prompt"):
        found = losses(facts.sent, prompt.text)
    elif unseen := facts.observed("unseen"):
        found = losses_by_key(facts.sent, unseen.text.split("\n"))
    else:
        return None
    # A stack that cuts by age keeps system messages, but may not take a developer's for one.
    if found.messages and facts.context and found.messages[-1][1] == "developer":
        size = prompt_size.messages_at_most([facts.sent.messages[found.messages[-1][0] - 1]])
        found.by_age |= (facts.reply.prompt_tokens or 0) + size > facts.context
    return found


class Observations:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._found = {one.kind: one for one in facts.exchange.observations if one.applies}
        self.losses = losses_of(facts)

    def _reproduced(self, kind: ObservationKind) -> Observation | None:
        found = self._found.get(kind)
        return found if found and found.reproduces else None

    @property
    def _greedy(self) -> bool:
        return self._facts.sent.temperature == 0

    def _raw(self) -> list[CheckedCall] | None:
        """The calls of the raw replay, if it stands for the recorded reply.

        A raw replay stands for the recorded reply if sampling is greedy and that reply came again.
        """
        raw = self._found.get("raw")
        if raw is None or raw.cut:
            return None
        calls = calls_written(self._facts, raw)
        same = calls and signature([one.call for one in calls]) == signature(self._facts.reply.calls)
        return calls if same or (self._greedy and self._reproduced("sample")) else None

    def raw_calls(self) -> list[CheckedCall]:
        """The calls of the raw replay, if it can stand for the recorded reply."""
        return self._raw() or []

    def tools_seen(self) -> ToolsInPrompt | None:
        """Whether the tools reached the prompt. The loss of only some is a stripped schema."""
        facts, added = self._facts, self._found.get("tool_tokens")
        seen = tools_in_prompt(
            facts.sent, self.losses, added.tokens if added else None, facts.reply.prompt_tokens
        )
        return None if seen and seen.share == "some" else seen

    def prompt_cut(self) -> str | None:
        """The evidence that the rendered prompt was cut.

        Some stacks cut the prompt again after rendering it, and only the count shows that.
        """
        prompt, tokens = self._found.get("prompt"), self._facts.reply.prompt_tokens
        if prompt and prompt.tokens and tokens:
            is_cut = tokens < 0.9 * prompt.tokens and prompt_size.at_context_limit(
                tokens, self._facts.cut_size
            )
            return (
                f"the prompt had {tokens} tokens, and the whole of it has {prompt.tokens}" if is_cut else None
            )
        if prompt and tokens and prompt_size.at_context_limit(tokens, self._facts.cut_size):
            floor = prompt_size.text_at_least(prompt.text)
            if tokens < 0.9 * floor:
                return f"the prompt had {tokens} tokens, and the rendered one needs at least {floor}"
        return None

    def grammar_forced(self) -> str | None:
        made, sample = self._facts.reply.calls, self._reproduced("sample")
        if not made:
            return None
        free = [
            one for one in self._raw() or () if one.fault in (Outcome.UNKNOWN_TOOL, Outcome.INVALID_ARGUMENTS)
        ]
        if free and not self._facts.faults and self._facts.sent.choice == "auto":
            wanted, got = (clip(f"{one.name} {one.raw}", 120) for one in (free[0].call, made[0]))
            return f"in a fresh raw replay the model wrote {wanted}, and the reply has {got}"
        return f"in a fresh sample with the same calls, {sample.forced}" if sample and sample.forced else None

    def stream_mismatch(self, outcome: Outcome) -> str | None:
        whole = self._found.get("sample")
        failed_again = outcome != Outcome.VALID_CALL and self._greedy and self._reproduced("stream")
        if failed_again and whole and whole.outcome == Outcome.VALID_CALL:
            return f"in fresh samples the request gives {outcome} streamed, and valid_call whole"
        return None

    def _of_the_prompt(self, raised: dict[str, str]) -> dict[str, str | None]:
        facts, lost, cut, found = self._facts, self.losses, self.prompt_cut(), dict[str, str | None]()
        offered = facts.sent.tools and facts.sent.choice != "none"
        if offered and (seen := self.tools_seen()):
            found[FlagName.TOOLS_DROPPED] = None if seen.share == "all" else seen.evidence
        if lost is None:
            return found
        found[FlagName.PROMPT_TRUNCATED] = lost.of_history or cut or raised.get(FlagName.PROMPT_TRUNCATED)
        found[FlagName.PROMPT_ALTERED] = lost.of_values
        if lost.by_age and not lost.tools:  # the cut accounts for the tokens that are missing
            found[FlagName.TOOLS_DROPPED] = None
        if offered and not found.get(FlagName.TOOLS_DROPPED):
            skipped = skipped_tools(facts) or [part.tool for part in lost.of_tools if part.is_in_namespace]
            others = [part for part in lost.of_tools if part.tool not in skipped]
            found[FlagName.TOOLS_SKIPPED] = raised.get(FlagName.TOOLS_SKIPPED) or (
                never_shown(skipped) if skipped and not skipped_tools(facts) else None
            )
            found[FlagName.SCHEMA_STRIPPED] = replace(lost, of_tools=others).of_schemas
        return found

    def revise_flags(self, outcome: Outcome, raised: dict[str, str], unchecked: list[str]) -> None:
        """Raises and withdraws flags by what was observed.

        What was seen outweighs what the token counts only suggested.
        """
        found = dict[str, str | None]()
        if outcome in FINISHED and not self._facts.sent.is_partial:
            found = self._of_the_prompt(raised)
            found[FlagName.GRAMMAR_FORCED] = raised.get(FlagName.GRAMMAR_FORCED) or self.grammar_forced()
        found[FlagName.STREAM_MISMATCH] = self.stream_mismatch(outcome)
        for flag, detail in found.items():
            raised.pop(flag, None)
            if detail:
                raised[flag] = detail
            # With no count of tokens, a cut after rendering would still go unseen.
            if flag in unchecked and (detail or flag != FlagName.PROMPT_TRUNCATED):
                unchecked.remove(flag)
