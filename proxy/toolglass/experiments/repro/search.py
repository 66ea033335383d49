"""The steps of `repro`: see the fault again, shrink the request, make it neutral, and confirm it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from toolglass.channels.converting import as_the_stack_converts
from toolglass.channels.incoming import Incoming
from toolglass.experiments.client.resend import as_sent
from toolglass.experiments.client.session import UpstreamError
from toolglass.experiments.repro.neutral import Neutraliser, is_harmless, private_words
from toolglass.experiments.repro.shrinking import Shrinker, asking_for
from toolglass.experiments.variants.fault import Fault, fault_of
from toolglass.experiments.variants.fewest import fewest
from toolglass.experiments.variants.trials import OutOfRequestsError, Trials, token_limit_for
from toolglass.verdicts import Verdict
from toolglass.verdicts.calls import CheckedCall
from toolglass.verdicts.observations import calls_written
from toolglass_adapters.model.codes import FlagName, Outcome
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.protocols.editing import RewriteError
from toolglass_adapters.stacks.revealing import Prompt
from toolglass_adapters.wire.json_paths import without

_FIRST_TRIES, _SAMPLED_TRIES, _CONFIRMATIONS = 8, 3, 3
_FOR_SHRINKING = 0.65  # of the budget
_MOST_HARMLESS, _STEPS_BACK = 2, 4
_TOKEN_LIMIT = 2048


@dataclass(slots=True)
class Found:
    """What the report may show. Nothing in `request` is the user's, unless that was asked for."""

    request: Incoming
    fault: Fault | None
    """As it last came. Its verdict is of `request` only if that `shows_it`."""
    tries: int = 0
    faults: int = 0
    withheld: int = 0
    """How many of the user's words the fault needs, if they are not in `request`."""
    has_own_words: bool = False
    may_repeat_the_user: bool = False
    """Whether the model's calls have words of the recorded request that `request` does not give it."""
    came_again: bool = False
    """Whether any request has shown the fault."""
    is_cut_short: bool = False
    """Whether the search ended before it knew which words the fault needs."""
    written: Observation | None = field(default=None, repr=False)
    """What the model writes for `request` with no parser."""
    prompt: Prompt | None = field(default=None, repr=False)
    chat: Incoming | None = field(default=None, repr=False)
    """The same request on the stack's chat API, which can show its prompt."""

    @property
    def shows_it(self) -> bool:
        return self.faults > 0


class Search:
    def __init__(self, trials: Trials, recorded: Verdict, *, with_prompts: bool) -> None:
        self._trials, self._recorded, self._with_prompts = trials, recorded, with_prompts
        sent = as_sent(recorded.facts)
        body = (
            sent.parsed
            if sent.request.max_tokens
            else sent.protocol.with_token_limit(sent.parsed, token_limit_for(recorded))
        )
        if recorded.diagnosis.cause == FlagName.GRAMMAR_FORCED:
            body = body | dict(sent.protocol.logprobs_fields) | {"stream": False}
        self._request, self._neutral = sent.with_body(body), Neutraliser(body)
        self._fault, self._had_right_calls = fault_of(recorded), False
        self._tries, self._spare = 1, 0
        self._seen: dict[bytes, bool] = {}

    async def _send(self, request: Incoming) -> Verdict:
        if self._trials.left <= self._spare:
            raise OutOfRequestsError
        # After an error, the witness's replay could wait for a slot that the error has taken.
        return await self._trials.send(request, witness=not (self._fault and self._fault.is_an_error))

    async def _as_chat(self, request: Incoming) -> Incoming | None:
        try:
            chat = as_the_stack_converts(request, await self._trials.stack.destination(request.model))
        except RewriteError:
            return None
        return chat.with_body(without(chat.parsed, [("stream",), ("stream_options",)]))

    async def _completion(self, request: Incoming) -> tuple[Prompt | None, Observation | None]:
        stack, chat = self._trials.stack, await self._as_chat(request)
        if not (chat and (prompt := await stack.render(chat.path, chat.parsed))):
            return None, None
        self._trials.spend()
        return prompt, await stack.complete(prompt, chat.path, chat.parsed, request.request)

    async def _written(self, request: Incoming, verdict: Verdict) -> list[CheckedCall] | None:
        """The calls that the model writes. None if the stack does not show them."""
        if verdict.facts.said:
            return verdict.facts.said.calls
        raw = (await self._completion(request))[1]
        return calls_written(verdict.facts, raw) if raw else None

    async def _shows_it(self, request: Incoming) -> Verdict | None:
        assert self._fault
        verdict = await self._send(request)
        if not self._fault.recurs_in(verdict):
            return None
        # A parser is right to fail on a broken call, and a smaller prompt can bring one.
        if verdict.outcome == Outcome.SERVER_PARSE_FAILURE and self._had_right_calls:
            written = await self._written(request, verdict)
            return verdict if written and not any(one.fault for one in written) else None
        return verdict

    async def _recurs(self, request: Incoming) -> bool:
        for _ in range(self._tries if request.body not in self._seen else 0):
            try:
                self._seen[request.body] = await self._shows_it(request) is not None
            except UpstreamError:  # as when a field that the server needs is gone
                self._seen[request.body] = False
            if self._seen[request.body]:
                break
        return self._seen[request.body]

    async def _see_it_again(self) -> Verdict | None:
        """A reply that looked sound may show its fault to the witness."""
        asked, recorded = self._request.request, self._recorded
        is_steady = (
            asked.temperature == 0
            or asked.seed is not None
            or (self._fault and self._fault.precedes_the_model)
        )
        for _ in range(1 if is_steady else _FIRST_TRIES if self._fault else _SAMPLED_TRIES):
            verdict = await self._send(self._request)
            is_alike = self._fault.recurs_in(verdict) if self._fault and recorded.blame else fault_of(verdict)
            if is_alike and verdict.outcome == recorded.outcome:
                return verdict
        return None

    async def _shrink(self, shrinker: Shrinker, calls: list[CheckedCall]) -> None:
        assert self._fault
        protocol, asked = self._request.protocol, self._request.request
        if not self._fault.precedes_the_model and asked.temperature != 0:
            is_steady = await shrinker.takes(protocol.with_temperature(shrinker.request.parsed, 0))
            self._tries = 1 if is_steady else _SAMPLED_TRIES
        if (asked.max_tokens or 0) > _TOKEN_LIMIT:
            await shrinker.takes(protocol.with_token_limit(shrinker.request.parsed, _TOKEN_LIMIT))
        whole = [one.call for one in calls if one.arguments is not None]
        for is_short in (True, False) if whole and not self._fault.precedes_the_model else ():
            if await shrinker.takes(asking_for(shrinker.request.parsed, whole, is_short=is_short)):
                break
        await shrinker.run()

    async def _find_needed_words(self, small: Incoming, needed: list[str]) -> None:
        """Narrows `needed` down as it goes."""

        async def is_enough(kept: list[str]) -> bool:
            if found := await self._recurs(small.with_body(self._neutral.reworded(small.parsed, kept))):
                needed[:] = kept
            return found

        await fewest(needed, is_enough)

    async def _confirm(self, found: Found) -> None:
        for _ in range(_CONFIRMATIONS * self._tries):
            verdict = await self._shows_it(found.request)
            found.tries, found.faults = found.tries + 1, found.faults + bool(verdict)
            found.fault = replace(found.fault, example=verdict) if verdict and found.fault else found.fault
        found.chat = await self._as_chat(found.request)
        if found.fault and found.shows_it and not found.fault.precedes_the_model:
            found.prompt, found.written = await self._completion(found.request)

    def _repeats_the_user(self, found: Found) -> bool:
        if found.fault is None:
            return False
        facts = found.fault.example.facts
        calls = [*facts.calls, *(facts.said.calls if facts.said else ())]
        calls += calls_written(facts, found.written) if found.written else []
        written = private_words({"calls": [[one.name, one.arguments or one.call.raw] for one in calls]})
        unasked = set(private_words(self._request.parsed)) - set(private_words(found.request.parsed))
        return any(word in unasked and not is_harmless(word) for word in written)

    async def _sturdy(self, shrinker: Shrinker) -> Incoming:
        """A model may follow the very smallest request only by luck, and not once its words are neutral."""
        if self._fault and not self._fault.precedes_the_model:
            self._spare = 2 * _CONFIRMATIONS * self._tries + 1
            with suppress(OutOfRequestsError):
                for request in [shrinker.request, *shrinker.larger[::-1][:_STEPS_BACK]]:
                    if await self._recurs(request.with_body(self._neutral.reworded(request.parsed))):
                        return request
        return shrinker.request

    async def _smallest(self) -> Incoming | None:
        """None if the fault does not come again."""
        shrinker = None
        with suppress(OutOfRequestsError):
            if (again := await self._see_it_again()) is None:
                return None
            self._fault = fault = fault_of(again) or Fault(again.outcome, again)
            shrinker = Shrinker(self._request, self._recurs, needs_tools=not fault.is_an_error)
            calls = (
                [] if fault.precedes_the_model else await self._written(self._request, again) or again.calls
            )
            self._had_right_calls = bool(calls) and not any(one.fault for one in calls)
            self._spare = round(self._trials.left * (1 - _FOR_SHRINKING))
            await self._shrink(shrinker, calls)
        return await self._sturdy(shrinker) if shrinker else None

    async def run(self) -> Found:
        """It gives what it has if the requests run out."""
        await self._trials.recover_from(self._recorded)
        if (small := await self._smallest()) is None:
            return Found(self._request.with_body(self._neutral.reworded(self._request.parsed)), self._fault)
        needed, self._spare = private_words(small.parsed), 2 * _CONFIRMATIONS * self._tries + 1
        is_cut_short = False
        try:
            await self._find_needed_words(small, needed)
        except OutOfRequestsError:
            is_cut_short, needed = True, needed if self._with_prompts else []
        is_harmless_all = len(needed) <= _MOST_HARMLESS and all(map(is_harmless, needed))
        kept, self._spare = needed if self._with_prompts or is_harmless_all else [], 0
        found = Found(
            small.with_body(self._neutral.reworded(small.parsed, kept)), self._fault, came_again=True
        )
        found.withheld, found.has_own_words = len(needed) - len(kept), bool(kept) and not is_harmless_all
        found.is_cut_short = is_cut_short
        if not found.withheld:
            with suppress(OutOfRequestsError):
                await self._confirm(found)
        found.may_repeat_the_user = self._repeats_the_user(found)
        return found
