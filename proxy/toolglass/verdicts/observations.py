"""What `explain`'s observations show about an exchange. Only those that still apply are read."""

from dataclasses import dataclass

from toolglass.util.text import clip
from toolglass.verdicts import prompt_size
from toolglass.verdicts.calls import CheckedCall, check_call
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.outcomes import FINISHED
from toolglass.verdicts.prompt_losses import PromptLosses, losses
from toolglass_adapters.dialects import read_text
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


def describe(calls: list[CheckedCall]) -> str:
    """Completes "the model wrote …"."""
    if not calls:
        return "no call"
    worst = next((checked for checked in calls if checked.fault), calls[0])
    name = f" to {clip(worst.call.name, 80)}" if worst.call.name else ""
    return f"a call{name} that fails: {worst.problem}" if worst.fault else f"a valid call{name}"


@dataclass(slots=True)
class ModelOutput:
    """The model's own text, where it can be tied to the recorded reply."""

    source: str
    calls: list[CheckedCall]


class Observations:
    def __init__(self, facts: Facts) -> None:
        self._evidence = facts
        self._found = {one.kind: one for one in facts.exchange.observations if one.applies}
        prompt = self._found.get("prompt")
        self.losses: PromptLosses | None = losses(facts.sent, prompt.text) if prompt else None

    def _reproduced(self, kind: ObservationKind) -> Observation | None:
        found = self._found.get(kind)
        return found if found and found.reproduces else None

    @property
    def _greedy(self) -> bool:
        return self._evidence.sent.temperature == 0

    def _raw(self) -> list[CheckedCall] | None:
        """A raw replay stands for the recorded reply if sampling is greedy and that reply came again."""
        raw = self._found.get("raw")
        if raw is None or raw.cut:
            return None
        calls = calls_written(self._evidence, raw)
        same = calls and signature([one.call for one in calls]) == signature(self._evidence.reply.calls)
        return calls if same or (self._greedy and self._reproduced("sample")) else None

    def written(self) -> ModelOutput | None:
        for found, source in (
            (self._found.get("recorded"), "the reply's own log-probabilities show"),
            (self._reproduced("sample"), "a fresh sample that failed the same way shows"),
        ):
            if found and found.text and not found.cut:
                return ModelOutput(source, calls_written(self._evidence, found))
        calls = self._raw()
        return None if calls is None else ModelOutput("a fresh raw replay shows", calls)

    def tools_seen(self) -> tuple[bool, str] | None:
        """Whether the tools reached the prompt, and how that is known."""
        sent, added = self._evidence.sent, self._found.get("tool_tokens")
        if self.losses and self.losses.tools_shown:
            return True, "the rendered prompt holds the tools"
        if self.losses and len(self.losses.tools) == len(sent.tools):
            return False, "the rendered prompt holds none of the tools"
        if self.losses or not added or added.tokens is None:
            return None
        counts = f"the tools add {added.tokens} tokens to the prompt"
        if added.tokens >= prompt_size.tools_at_least(sent.tools.values()) / 2:
            return True, counts
        # A prompt that is cut to the context has the same size with and without them.
        full = prompt_size.at_context_limit(self._evidence.reply.prompt_tokens or 0)
        return (False, counts) if added.tokens == 0 and not full else None

    def prompt_cut(self) -> str | None:
        """Some stacks cut the prompt again after rendering it, and only the count shows that."""
        prompt, tokens = self._found.get("prompt"), self._evidence.reply.prompt_tokens
        if prompt and tokens and prompt_size.at_context_limit(tokens):
            floor = prompt_size.text_at_least(prompt.text)
            if tokens < 0.9 * floor:
                return f"the prompt had {tokens} tokens, and the rendered one needs at least {floor}"
        return None

    def grammar_forced(self) -> str | None:
        made, sample = self._evidence.reply.calls, self._reproduced("sample")
        if not made:
            return None
        free = [one for one in self._raw() or () if one.fault in ("unknown_tool", "invalid_arguments")]
        if free and not self._evidence.faults and self._evidence.sent.choice == "auto":
            wanted, got = (clip(f"{one.name} {one.raw}", 120) for one in (free[0].call, made[0]))
            return f"in a fresh raw replay the model wrote {wanted}, and the reply has {got}"
        return f"in a fresh sample with the same calls, {sample.forced}" if sample and sample.forced else None

    def stream_mismatch(self, outcome: str) -> str | None:
        whole = self._found.get("sample")
        failed_again = outcome != "valid_call" and self._greedy and self._reproduced("stream")
        if failed_again and whole and whole.outcome == "valid_call":
            return f"in fresh samples the request gives {outcome} streamed, and valid_call whole"
        return None

    def revise_flags(self, outcome: str, raised: dict[str, str], unchecked: list[str]) -> None:
        """What was seen outweighs what the token counts only suggested."""
        facts, found = self._evidence, {}
        if outcome in FINISHED and not facts.sent.previous_id:
            cut = self.prompt_cut()
            offered = facts.sent.tools and facts.sent.choice != "none"
            if offered and (seen := self.tools_seen()) and not (seen[0] and cut):
                found["tools_dropped"] = None if seen[0] else seen[1]
            if self.losses:
                found["prompt_truncated"] = self.losses.of_history or cut or raised.get("prompt_truncated")
            if self.losses and offered and not found.get("tools_dropped"):
                found["schema_stripped"] = self.losses.of_schemas
            found["grammar_forced"] = raised.get("grammar_forced") or self.grammar_forced()
        found["stream_mismatch"] = self.stream_mismatch(outcome)
        for flag, detail in found.items():
            raised.pop(flag, None)
            raised.update({flag: detail} if detail else {})
            # With no count of tokens, a cut after rendering would still go unseen.
            if flag in unchecked and (detail or flag != "prompt_truncated"):
                unchecked.remove(flag)
