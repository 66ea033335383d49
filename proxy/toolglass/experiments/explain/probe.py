"""Asks a stack what the model saw and said in a recorded exchange."""

from dataclasses import replace

from toolglass.channels.converting import as_the_stack_converts
from toolglass.channels.definition import CONVERTED
from toolglass.channels.incoming import Incoming
from toolglass.experiments.client.resend import as_sent
from toolglass.experiments.variants.trials import Trials, token_limit_for
from toolglass.upstream.prompt_evidence import PromptEvidence, as_observation
from toolglass.util.clock import now_us
from toolglass.verdicts import Verdict, classify
from toolglass.verdicts.checks.reply import grammar_forced
from toolglass.verdicts.observations import signature
from toolglass_adapters.model.codes import FlagName, Outcome
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.model.observation import Observation, ObservationKind
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.protocols.chat.writing import write_request
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.stacks.revealing import Prompt, logprob_pieces
from toolglass_adapters.wire.jsonio import JsonObject, dumps

_REFUSALS = (Outcome.GATED, Outcome.REJECTED)
_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")
_STREAM_FIELDS = ("stream", "stream_options", "logprobs", "top_logprobs", "n")


def _unstreamed(body: JsonObject) -> JsonObject:
    return {key: value for key, value in body.items() if key not in _STREAM_FIELDS} | {"stream": False}


def _raw_output(verdict: Verdict) -> str:
    """What the model wrote: from the witness, or else from the reply's own log-probabilities."""
    if verdict.facts.said:
        return verdict.facts.said.text
    pieces = logprob_pieces(verdict.facts.reply.logprobs)
    return b"".join(piece for piece in pieces if isinstance(piece, bytes)).decode(errors="replace")


def _as_returned(verdict: Verdict) -> str:
    facts = verdict.facts
    calls = (f"{call.name} {call.raw}" for call in facts.reply.calls)
    return "\n".join(filter(None, [facts.error, facts.reply.content, *calls]))


class Inquiry:
    """All that is asked about one exchange. Requests are the one that went upstream, after its channel."""

    def __init__(self, exchange: Exchange, trials: Trials, tries: int) -> None:
        self._original, self._trials, self._stack = (
            classify(replace(exchange, observations=[])),
            trials,
            trials.stack,
        )
        facts, state = self._original.facts, trials.stack.state
        self._tries = 1 if facts.sent.temperature == 0 or facts.sent.seed is not None else tries
        self._same_setup = all(
            None in (then, now) or then == now
            for then, now in ((facts.stack_name, state.name), (facts.stack_version, state.version))
        )
        self._limit, self._sent = token_limit_for(self._original), as_sent(facts)
        self._protocol, self._converted = self._sent.protocol, not self._sent.protocol.chat_shaped
        self._body = _unstreamed(self._sent.parsed)

    async def _as_chat(self) -> Incoming:
        try:
            return as_the_stack_converts(self._sent, await self._stack.destination(self._sent.model))
        except RewriteError:
            return Incoming.of(CHAT, write_request(self._original.facts.sent))

    async def _send(self, body: JsonObject, tokens: int) -> Verdict:
        """Sends a probe.

        The reply is judged as if it had come to the recorded request, on that request's channel.
        """
        sent = self._sent.with_body(self._protocol.with_token_limit(body, tokens))
        original, probe = self._original.facts, (await self._trials.send(sent)).facts.exchange
        asked = self._body | {"tools": write_request(original.request).get("tools")}
        asked = original.request_object() if self._converted else asked
        traits = [trait for trait in original.exchange.traits if trait not in CONVERTED]
        return classify(replace(probe, request_body=dumps(asked), sent_request_body=sent.body, traits=traits))

    def _observed(self, kind: ObservationKind, verdict: Verdict) -> Observation:
        reply, original = verdict.facts.reply, self._original
        calls = [signature([one.call for one in found.facts.calls]) for found in (verdict, original)]
        return Observation(
            kind,
            now_us(),
            text=_raw_output(verdict),
            cut=reply.finish == "length" or FlagName.LENGTH_MASKED in verdict.flags,
            tokens=reply.prompt_tokens,
            outcome=verdict.outcome,
            reply=_as_returned(verdict),
            reproduces=verdict.outcome == original.outcome and calls[0] == calls[1],
            forced=grammar_forced(verdict.facts, verdict.outcome),
            probe_id=None if verdict is original else verdict.facts.exchange.id,
        )

    async def _streamed_sample(self) -> Observation:
        for _ in range(self._tries):
            sample = self._observed("stream", await self._send(self._sent.parsed, self._limit))
            if sample.reproduces:
                break
        return sample

    async def _sample(self) -> Observation:
        """The first that fails as the recorded reply did, or else the last."""
        if self._original.outcome in _REFUSALS:  # any field may be what was refused
            return self._observed("sample", await self._send(self._sent.parsed, self._limit))
        extra, left = {} if self._converted else dict(self._protocol.logprobs_fields), self._tries
        while True:
            verdict = await self._send(self._body | extra, self._limit)
            if (
                extra
                and verdict.outcome in (Outcome.REJECTED, Outcome.SERVER_ERROR)
                and verdict.facts.status >= 400
            ):
                extra = {}  # many stacks refuse log-probabilities
                continue
            sample, left = self._observed("sample", verdict), left - 1
            if sample.reproduces or not left:
                return sample

    async def _what_it_saw(
        self, chat: Incoming, prompt: Prompt | None, sample: Observation
    ) -> list[Observation]:
        """The prompt of a converted request is given only if the recorded reply's count confirms it."""
        if prompt and self._converted:
            evidence = PromptEvidence(
                self._stack, self._sent, chat, self._original.facts.reply.prompt_tokens or sample.tokens
            )
            found = await evidence.rendered(is_failure=True)
            return found + (await evidence.counted() if evidence.needs_counts else [])
        if prompt:
            return [as_observation(prompt)]
        if not sample.tokens or not self._original.facts.sent.tools:
            return []
        bare = {key: value for key, value in self._body.items() if key not in _TOOL_FIELDS}
        without = (await self._send(bare, 1)).facts.reply.prompt_tokens
        return [Observation("tool_tokens", now_us(), tokens=sample.tokens - without)] if without else []

    def _still_applies(self, sample: Observation) -> bool:
        """Whether the stack is still set up as it was. Another template shows in the size of the prompt."""
        then = self._original.facts.reply.prompt_tokens
        if then and sample.tokens:
            return self._same_setup and then == sample.tokens
        return self._same_setup and (self._original.outcome in _REFUSALS) == (sample.outcome in _REFUSALS)

    async def observe(self, found: list[Observation]) -> None:
        """Adds to `found` as it goes, so that it can be stopped with what it has."""
        original = self._original
        if original.facts.reply.logprobs:
            found.append(self._observed("recorded", original))
        start, sample = len(found), await self._sample()
        sample.applies = self._still_applies(sample)
        found.append(sample)
        try:
            if original.facts.sent.stream and not sample.reproduces and original.outcome not in _REFUSALS:
                found.append(streamed := await self._streamed_sample())
                sample = streamed if streamed.reproduces else sample
            chat = await self._as_chat()
            prompt = await self._stack.render(chat.path, body := _unstreamed(chat.parsed))
            found[start:start] = await self._what_it_saw(chat, prompt, sample)
            if prompt:
                self._trials.spend()
                request = replace(original.facts.sent, max_tokens=self._limit)
                found += filter(None, [await self._stack.complete(prompt, chat.path, body, request)])
        finally:
            for observation in found[start:]:
                observation.applies = self._still_applies(sample)
