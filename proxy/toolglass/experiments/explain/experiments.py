"""Changes one thing at a time in a failing request, to find what makes the difference."""

from dataclasses import dataclass

from toolglass.analysis.stats.sequential import SequentialTest
from toolglass.channels.incoming import Incoming
from toolglass.experiments.client.session import UpstreamError
from toolglass.experiments.explain import changes
from toolglass.experiments.explain.changes import Change
from toolglass.experiments.variants.fault import OF_THE_PROMPT, Fault
from toolglass.experiments.variants.fewest import fewest
from toolglass.experiments.variants.parts import Part
from toolglass.experiments.variants.trials import Trials
from toolglass.util.clock import now_us
from toolglass.verdicts import Verdict
from toolglass.verdicts.experiments import ChangeName
from toolglass.verdicts.schemas import is_sound
from toolglass_adapters.model.codes import Blame, Outcome
from toolglass_adapters.model.observation import Observation

_FIRST_TRIES, _MOST_PAIRS = 8, 24
_STEADY_PAIRS = 2  # without sampling, this is enough to rule out a passing fault
_CHANNELS = ("auto", "text")


@dataclass(slots=True)
class _Counts:
    tries: int = 0
    faults: int = 0
    sound: int = 0
    last: Verdict | None = None

    def __str__(self) -> str:
        unclear = self.tries - self.faults - self.sound
        said = f"the fault came in {self.faults} of {self.tries} {'try' if self.tries == 1 else 'tries'}"
        return said + (f", and {unclear} showed neither it nor a sound reply" if unclear else "")


class Experiments:
    def __init__(self, trials: Trials, request: Incoming, fault: Fault, found: list[Observation]) -> None:
        """It adds to `found` as it goes."""
        self._trials, self._request, self._fault, self._found = trials, request, fault, found
        self._is_steady = (
            fault.precedes_the_model or request.request.temperature == 0 or request.request.seed is not None
        )
        self._as_it_was: list[bool] = []
        self._baseline = Observation("experiment", now_us(), outcome="none")
        example = fault.example
        self._called = {checked.name for checked in example.calls} & example.facts.sent.tools.keys()
        self._needs_the_witness = not fault.is_an_error and (
            example.basis != "wire" or fault.cause in OF_THE_PROMPT
        )

    async def _send(self, change: Change) -> Verdict | None:
        """None if the server has no answer to it, such as for want of that API."""
        try:
            witness = self._needs_the_witness or change.channel != "native"
            return await self._trials.send(change.request, change.channel, witness=witness)
        except UpstreamError:
            return None

    async def _recurs_in_draw(self, number: int) -> bool:
        """In the request as it was. Every change is set against the same draws."""
        while len(self._as_it_was) <= number:
            verdict = await self._trials.send(self._request, witness=self._needs_the_witness)
            if not self._as_it_was:
                self._found.append(self._baseline)
            self._as_it_was.append(self._fault.recurs_in(verdict))
            faults, tries = sum(self._as_it_was), len(self._as_it_was)
            self._is_steady &= faults == tries
            self._baseline.text = f"Sent again as it was, {_Counts(tries, faults, tries - faults)}"
            self._baseline.reproduces = faults > 0
        return self._as_it_was[number]

    async def _is_decided(self, change: Change, counts: _Counts) -> bool:
        """Whether the change ends the fault. One that lets it come even once is no fix."""
        test = SequentialTest(0)
        for pair in range(_MOST_PAIRS):
            counts.last = verdict = await self._send(change)
            is_gone = verdict is not None and self._fault.is_gone_from(verdict)
            counts.tries, counts.sound = counts.tries + 1, counts.sound + is_gone
            self._called |= {checked.name for checked in verdict.calls} if verdict and is_gone else set()
            counts.faults += verdict is not None and self._fault.recurs_in(verdict)
            if counts.faults or counts.tries - counts.sound > (
                0 if self._is_steady else 1 + counts.sound // 2
            ):
                return False
            test.add(await self._recurs_in_draw(pair) and is_gone)
            if test.answer == "better" or (self._is_steady and counts.tries == _STEADY_PAIRS):
                return True
        return False

    def _name_for(self, change: Change, last: Verdict | None) -> ChangeName:
        """A change that gives the model another prompt can move a reply by chance, and so accuses nobody."""
        then, now = self._fault.example.facts.reply.prompt_tokens, last and last.facts.reply.prompt_tokens
        is_certain = self._fault.precedes_the_model or self._fault.example.outcome == Outcome.SERVER_ERROR
        if change.name == "api" and not (is_certain or self._fault.is_an_error or (then and then == now)):
            return "channel"
        if (
            change.name == "context"
            and change.request.request.context_size
            and then
            and now
            and now < 1.1 * then
        ):
            return "limit"
        schemas = (tool.schema for tool in self._request.request.tools.values() if tool.schema)
        if change.name == "keyword" and not (is_certain and all(map(is_sound, schemas))):
            return "field"  # a server may refuse a broken schema
        return change.name

    async def _try(self, change: Change) -> bool:
        counts, is_decided = _Counts(), False
        try:
            is_decided = await self._is_decided(change, counts)
        finally:
            if counts.tries:
                same = self._as_it_was[: counts.tries]
                against = (
                    f", against {sum(same)} of {len(same)} as it was" if same and not counts.faults else ""
                )
                open_end = "" if is_decided or counts.faults else ". That decides nothing"
                self._found.append(
                    Observation(
                        "experiment",
                        now_us(),
                        text=f"{change.words}, {counts}{against}{open_end}",
                        outcome=self._name_for(change, counts.last),
                        reply=change.fix if is_decided else "",
                        reproduces=counts.faults > 0,
                    )
                )
        return is_decided

    async def _try_leaving_out(self, name: ChangeName, parts: list[Part]) -> bool:
        async def is_enough(chosen: list[Part]) -> bool:
            verdict = await self._send(changes.leaving_out(name, self._request, chosen)) if chosen else None
            return verdict is not None and self._fault.is_gone_from(verdict)

        if not await is_enough(parts):
            return False
        return await self._try(changes.leaving_out(name, self._request, await fewest(parts, is_enough)))

    async def _try_routes(self) -> Change | None:
        """The last that ended the fault. It goes on until one shows whose fault it is."""
        trials, request, found = self._trials, self._request, None
        to = await trials.stack.destination(request.model)
        context = await trials.stack.context_size(request.model or "") if to.stack.cuts_prompts else None
        for change in changes.of_the_route(request, self._fault, to, context, trials.settings.max_context):
            if await self._try(change):
                found = change
                if self._found[-1].outcome != "channel":
                    break
        return found

    async def _try_parts(self) -> bool:
        """Whether a part is found that the harness can do without, as it cannot without its history."""
        for name, parts in changes.parts_to_leave_out(self._request, self._fault, self._called):
            if await self._try_leaving_out(name, parts):
                return name != "history"
        return False

    async def _find_the_cause(self) -> None:
        request, fault, route = self._request, self._fault, await self._try_routes()
        if fault.example.blame is None and fault.cause == Outcome.PROSE:
            return  # nothing says that a call was due, so a prompt that brings one has mended nothing
        is_known = (
            fault.example.basis != "wire" or fault.cause in OF_THE_PROMPT or changes.is_about_size(fault)
        )
        may_be_of_a_part = not is_known and (route is None or route.channel != "native")
        if (may_be_of_a_part and await self._try_parts()) or route or not request.request.tools:
            return
        for channel in _CHANNELS if fault.example.blame != Blame.HARNESS else ():
            if await self._try(changes.by_channel("channel", channel, request)):
                return

    async def run(self) -> None:
        """It can raise OutOfRequestsError."""
        for number in range(1 if self._is_steady else _FIRST_TRIES):
            if await self._recurs_in_draw(number):
                return await self._find_the_cause()
        return None
