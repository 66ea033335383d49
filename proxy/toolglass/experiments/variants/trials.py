"""Sends the variants of one request as probes, within a budget."""

from dataclasses import replace

from toolglass.channels.incoming import Incoming
from toolglass.experiments.client.session import Session
from toolglass.experiments.client.targets import Target
from toolglass.experiments.client.workers import Workers
from toolglass.experiments.variants.fault import OF_THE_PROMPT
from toolglass.upstream import slots
from toolglass.upstream.session import StackSession
from toolglass.verdicts import Verdict, classify
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.model.observation import WITNESSED

_FEWEST_TOKENS = 512
_MAY_LOSE_A_SLOT = (Outcome.SERVER_PARSE_FAILURE, Outcome.SERVER_ERROR)


class OutOfRequestsError(Exception):
    """The budget is spent, or the user has asked to stop."""


def token_limit_for(recorded: Verdict) -> int:
    """So that no variant can run on for ever."""
    facts = recorded.facts
    return facts.sent.max_tokens or max(_FEWEST_TOKENS, 2 * (facts.reply.completion_tokens or 0))


class Trials:
    def __init__(
        self, session: Session, workers: Workers, stack: StackSession, upstream: str, by: str, budget: int
    ) -> None:
        """`by` is the command that the probes are stored under."""
        self._session, self._workers, self._upstream, self._by = session, workers, upstream, by
        self.stack, self.settings, self.left, self.sent = stack, session.settings, budget, 0

    def spend(self) -> None:
        """Counts one request."""
        if self.left <= 0 or self._workers.stopping:
            raise OutOfRequestsError
        self.left, self.sent = self.left - 1, self.sent + 1
        self._workers.advance()

    async def recover_from(self, verdict: Verdict) -> None:
        """Frees a slot that a parser's error has taken, which would stop the server for other users too."""
        request = verdict.facts.sent
        may_be_lost = self.stack.stack.loses_slots and verdict.outcome in _MAY_LOSE_A_SLOT
        if may_be_lost and await slots.state_of(self.stack, request) == "lost":
            await slots.freed(self.stack, request.model or "")

    def _with_the_channels_evidence(self, delivered: Verdict) -> Verdict:
        """Sets what was delivered beside what the model wrote. The prompt is the rewritten request's."""
        if (attempt := self._session.last_attempt) is None:
            return delivered
        written = [one for one in attempt.observations if one.kind in WITNESSED]
        verdict, recorded = (
            classify(replace(delivered.facts.exchange, observations=written)),
            classify(attempt),
        )
        verdict.flags |= {flag: recorded.flags[flag] for flag in OF_THE_PROMPT if flag in recorded.flags}
        verdict.facts.exchange.observations = attempt.observations
        return verdict

    async def send(self, request: Incoming, channel: str = "native", *, witness: bool = True) -> Verdict:
        self.spend()
        target = Target(self._upstream, request.model or "", channel)
        headers = [pair for pair in request.headers if pair[0] != "content-type"]
        verdict = await self._session.probe(
            target, request.body, self._by, request.path, headers, witness=witness
        )
        await self.recover_from(verdict)
        return verdict if channel == "native" else self._with_the_channels_evidence(verdict)
