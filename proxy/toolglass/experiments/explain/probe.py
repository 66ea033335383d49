"""Asks a stack what the model saw and said in a recorded exchange."""

from dataclasses import replace

from toolglass.experiments.client.session import CHAT_PATH, Session
from toolglass.experiments.client.targets import Target
from toolglass.upstream.session import StackSession
from toolglass.util.clock import now_us
from toolglass.verdicts import Verdict, classify
from toolglass.verdicts.checks.reply import grammar_forced
from toolglass.verdicts.observations import signature
from toolglass.verdicts.outcomes import FINISHED
from toolglass_adapters.model.codes import FlagName, Outcome
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.model.observation import Observation, ObservationKind
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.protocols.chat.writing import write_request
from toolglass_adapters.stacks.revealing import Prompt, logprob_pieces
from toolglass_adapters.wire.codings import decode_body
from toolglass_adapters.wire.jsonio import JsonObject, dumps, loads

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


class Inquiry:
    """All that is asked about one exchange. Requests are the one that went upstream, after its channel."""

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
        self._path, body = CHAT_PATH, write_request(facts.sent)
        self._protocol = facts.protocol if facts.protocol and facts.protocol.chat_shaped else CHAT
        self._converted = self._protocol is not facts.protocol
        if not self._converted:
            sent = exchange.sent_request_body or decode_body(exchange.request_body, exchange.request_headers)
            self._path, body = exchange.path, loads(sent.decode("utf-8-sig", "replace"))
        self._body: JsonObject = {key: value for key, value in body.items() if key not in _STREAM_FIELDS}
        self._body["stream"] = False

    async def _send(self, body: JsonObject, tokens: int) -> Verdict:
        """Sends a probe.

        The reply is judged as if it had come to the recorded request, on that request's channel.
        """
        sent = dumps(self._protocol.with_token_limit(body, tokens))
        verdict = await self._session.probe(self._target, sent, "explain", self._path)
        original, probe = self._original.facts, verdict.facts.exchange
        asked = self._body | {"tools": write_request(original.request).get("tools")}
        return classify(
            replace(probe, request_body=dumps(asked), sent_request_body=sent, traits=original.exchange.traits)
        )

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

    async def _what_it_saw(self, prompt: Prompt | None, sample: Observation) -> list[Observation]:
        if prompt:
            return [Observation("prompt", now_us(), text=prompt.text, tokens=prompt.tokens)]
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
        original, sample = self._original, await self._sample()
        prompt = await self._stack.render(self._path, self._body)
        found = [*await self._what_it_saw(prompt, sample), sample]
        if original.facts.sent.stream and not sample.reproduces and sample.outcome in FINISHED:
            found.append(
                self._observed("stream", await self._send(self._body | {"stream": True}, self._limit))
            )
        request = replace(original.facts.sent, max_tokens=self._limit)
        if prompt and (raw := await self._stack.complete(prompt, self._path, self._body, request)):
            found.append(raw)
        for observation in found:
            observation.applies = self._still_applies(sample)
        if original.facts.reply.logprobs:
            found.insert(0, self._observed("recorded", original))
        return found
