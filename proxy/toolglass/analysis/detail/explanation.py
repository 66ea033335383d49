"""Puts the observations of the witness and of `explain` into words, for the terminal and for pages."""

from collections.abc import Iterator
from dataclasses import dataclass

from toolglass.util.text import capitalised, count, first_few, full_stop
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.observations import Observations, calls_written, describe
from toolglass_adapters.model.observation import FRESH, OF_THE_PROMPT, WITNESSED, Observation

CAUTIONS = {
    "fresh": "A fresh sample is evidence about the recorded reply, not proof of what that one held.",
    "changed": (
        "Some of this evidence does not count for the verdict: the stack, its version or the size of the "
        "prompt has changed since the recording, or the evidence is redacted."
    ),
}


@dataclass(frozen=True, slots=True)
class Statement:
    topic: str
    """`saw`, `said` or `tried`."""
    kind: str
    fresh: bool
    applies: bool
    summary: str
    text: str
    probe_id: str | None


def _of_prompt(facts: Facts) -> str:
    observed, sent = Observations(facts), facts.sent
    if (lost := observed.losses) is None:
        return "the prompt that the stack renders now"
    whole = f"the rendered prompt holds the {count(len(sent.messages), 'message')}"
    parts = [lost.of_history or whole, *filter(None, [lost.of_values])]
    if cut := observed.prompt_cut():
        parts.append(f"the server then cut it, so the model saw only part of it: {cut}")
    if sent.tools and len(lost.tools) == len(sent.tools):
        parts.append("it holds none of the tools")
    elif lost.of_schemas:
        parts.append(f"it lacks {lost.schema_parts}")
    elif sent.tools and lost.tools_shown:
        parts.append(f"it holds the {count(len(sent.tools), 'tool')}, with no keyword missing")
    return "; ".join(parts)


def _of_reply(facts: Facts, observation: Observation) -> str:
    wrote = f"the model wrote {describe(calls_written(facts, observation))}"
    if observation.cut:
        wrote += " (cut short)"
    if observation.kind == "raw":
        return f"a fresh raw replay, with no parser or grammar: {wrote}"
    logprobs = f"a grammar stepped in: {observation.forced}" if observation.forced else wrote
    shown = [f"by its tokens {logprobs}"] if observation.text else []
    if observation.kind == "recorded":
        return f"the recorded reply: {'; '.join(shown)}"
    if observation.kind == "stream":
        how = "streamed"
    else:
        how = "not streamed" if facts.sent.stream else "sent again"
    alike = "as recorded" if observation.reproduces else "unlike the recorded reply"
    return "; ".join([f"a fresh sample, {how}: {observation.outcome}, {alike}", *shown])


def _of_witness(facts: Facts, observation: Observation) -> str:
    if observation.kind == "missing":
        return f"the witness has no raw output: {observation.reply}"
    if observation.kind == "no_answer":
        return observation.reply
    alike = "the same reply" if observation.reproduces else "another reply"
    if observation.kind == "resend":
        return f"asked again on the same API, the server gave {alike}"
    if observation.kind == "repeat":
        wrote = describe(calls_written(facts, observation))
        return f"asked again on the chat API, the server gave {alike}, and the model wrote {wrote}"
    where = "this very generation" if observation.kind == "generation" else "a replay of the same sample"
    calls = facts.said.calls if facts.said else calls_written(facts, observation)
    return f"in {where}, the model wrote {describe(calls)}" + (" (cut short)" if observation.cut else "")


def statements(facts: Facts) -> Iterator[Statement]:
    for one in sorted(facts.exchange.observations, key=lambda one: one.kind not in OF_THE_PROMPT):
        if one.kind == "prompt":
            topic, summary = "saw", _of_prompt(facts)
        elif one.kind == "context":
            topic, summary = "saw", f"the model's context was {one.tokens:,} tokens"
        elif one.kind == "unseen":
            topic = "saw"
            parts = first_few(one.text.split("\n"), 5, "; ")
            summary = (
                f"the prompt keeps its {one.tokens:,} tokens when these change, so it lacks them: {parts}"
            )
        elif one.kind == "tool_tokens":
            topic, summary = (
                "saw",
                f"the stack does not show its prompt; the tools add {one.tokens} tokens to it",
            )
        elif one.kind == "experiment":
            yield Statement("tried", one.kind, False, one.applies, full_stop(one.text), one.reply, None)
            continue
        elif one.kind in WITNESSED:
            topic, summary = "said", _of_witness(facts, one)
        else:
            topic, summary = "said", _of_reply(facts, one)
        summary = full_stop(capitalised(summary))
        yield Statement(
            topic,
            one.kind,
            one.kind in FRESH,
            one.applies,
            summary,
            one.text if one.kind in WITNESSED else one.text or one.reply,
            one.probe_id,
        )


def cautions(found: list[Statement]) -> list[str]:
    said = [CAUTIONS["fresh"]] if any(one.fresh for one in found) else []
    if any(one.fresh for one in found) and not any(one.topic == "saw" for one in found):
        said.append(
            "What the model saw could not be checked: the stack gave no rendered prompt or token counts."
        )
    if any(not one.applies for one in found):
        said.append(CAUTIONS["changed"])
    return said
