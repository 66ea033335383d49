"""Asks a stack what the model saw and said in a recorded exchange."""

from dataclasses import replace

from toolglass.channels.converting import as_the_stack_converts
from toolglass.channels.definition import CONVERTED, Trait, converted_to
from toolglass.channels.incoming import Incoming
from toolglass.experiments.client.session import Session
from toolglass.experiments.client.targets import Target
from toolglass.upstream.prompt_evidence import PromptEvidence, as_observation
from toolglass.upstream.session import StackSession
from toolglass.util.clock import now_us
from toolglass.verdicts import Verdict, classify
from toolglass.verdicts.checks.reply import grammar_forced
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.observations import signature
from toolglass.verdicts.outcomes import FINISHED
from toolglass_adapters.model.codes import FlagName, Outcome
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.model.observation import Observation, ObservationKind
from toolglass_adapters.protocols import CHAT, Protocol
from toolglass_adapters.protocols.chat.writing import write_request
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.stacks.revealing import Prompt, logprob_pieces
from toolglass_adapters.wire.codings import decode_body
from toolglass_adapters.wire.jsonio import JsonObject, as_object, dumps, loads

_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")
_STREAM_FIELDS = ("stream", "stream_options", "logprobs", "top_logprobs", "n")
_FEWEST_TOKENS = 512


def _raw_output(verdict: Verdict) -> str:
    """What the model wrote: from the witness, or else from the reply's own log-probabilities."""
    if verdict.said is not None:
        return verdict.said
    pieces = logprob_pieces(verdict.facts.reply.logprobs)
    return b"".join(piece for piece in pieces if isinstance(piece, bytes)).decode(errors="replace")


def _as_returned(verdict: Verdict) -> str:
    facts = verdict.facts
    calls = (f"{call.name} {call.raw}" for call in facts.reply.calls)
    return "\n".join(filter(None, [facts.error, facts.reply.content, *calls]))


def _as_sent(facts: Facts) -> Incoming:
    """The request that went upstream. For `raw`, which sent a completion, it is the harness's own."""
    exchange, protocol = facts.exchange, facts.protocol or CHAT
    body = b"" if facts.has(Trait.RAW) else exchange.sent_request_body
    sent_in = (converted_to(exchange.traits) if body else None) or protocol
    body = body or decode_body(exchange.request_body, exchange.request_headers)
    parsed = as_object(loads(body.decode("utf-8-sig", "replace")))
    return Incoming.of(sent_in, parsed, exchange.path if sent_in is protocol else "")


class Inquiry:
    """All that is asked about one exchange. Requests are the one that went upstream, after its channel."""

    _path: str
    _protocol: Protocol
    _body: JsonObject

    def __init__(
        self, exchange: Exchange, session: Session, upstream: str, stack: StackSession, tries: int
    ) -> None:
        self._original, self._stack = classify(replace(exchange, observations=[])), stack
        facts, self._session = self._original.facts, session
        self._target = Target(upstream, facts.sent.model or "")
        self._tries = 1 if facts.sent.temperature == 0 or facts.sent.seed is not None else tries
        self._same_setup = all(
            None in (then, now) or then == now
            for then, now in (
                (facts.stack_name, stack.state.name),
                (facts.stack_version, stack.state.version),
            )
        )
        self._limit = facts.sent.max_tokens or max(_FEWEST_TOKENS, 2 * (facts.reply.completion_tokens or 0))
        self._sent = _as_sent(facts)
        self._converted = not self._sent.protocol.chat_shaped

    async def _as_chat(self) -> Incoming:
        try:
            return as_the_stack_converts(self._sent, await self._stack.destination(self._target.model))
        except RewriteError:
            return Incoming.of(CHAT, write_request(self._original.facts.sent))

    async def _send(self, body: JsonObject, tokens: int) -> Verdict:
        """Sends a probe.

        The reply is judged as if it had come to the recorded request, on that request's channel.
        """
        sent = dumps(self._protocol.with_token_limit(body, tokens))
        verdict = await self._session.probe(self._target, sent, "explain", self._path)
        original, probe = self._original.facts, verdict.facts.exchange
        asked = self._body | {"tools": write_request(original.request).get("tools")}
        traits = [trait for trait in original.exchange.traits if trait not in CONVERTED]
        return classify(replace(probe, request_body=dumps(asked), sent_request_body=sent, traits=traits))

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

    async def _sample(self) -> Observation:
        """The first that fails as the recorded reply did, or else the last."""
        extra, left = dict(self._protocol.logprobs_fields), self._tries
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
            evidence = PromptEvidence(self._stack, self._sent, chat, self._original.facts.reply.prompt_tokens)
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
        """Whether the stack is still set up as it was.

        Another template, or another way of converting the request, shows in the size of the prompt.
        """
        then, refusals = self._original.facts.reply.prompt_tokens, (Outcome.GATED, Outcome.REJECTED)
        if then and sample.tokens:
            return self._same_setup and then == sample.tokens
        same_gate = (self._original.outcome in refusals) == (sample.outcome in refusals)
        return self._same_setup and same_gate and not self._converted

    async def observe(self) -> list[Observation]:
        chat = await self._as_chat()
        self._path, self._protocol = chat.path, chat.protocol
        self._body = {key: value for key, value in chat.parsed.items() if key not in _STREAM_FIELDS}
        self._body["stream"] = False
        original, sample = self._original, await self._sample()
        prompt = await self._stack.render(self._path, self._body)
        found = [*await self._what_it_saw(chat, prompt, sample), sample]
        if original.facts.sent.stream and not sample.reproduces and sample.outcome in FINISHED:
            found.append(
                self._observed("stream", await self._send(self._body | {"stream": True}, self._limit))
            )
        request = replace(original.facts.sent, max_tokens=self._limit)
        if prompt and (raw := await self._stack.complete(prompt, self._path, self._body, request)):
            found.append(raw)
        for observation in found:
            is_confirmed = self._converted and observation.kind in ("prompt", "context", "unseen")
            observation.applies = self._same_setup if is_confirmed else self._still_applies(sample)
        if original.facts.reply.logprobs:
            found.insert(0, self._observed("recorded", original))
        return found
