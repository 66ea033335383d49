"""One stack and model under examination, and the ways of asking it."""

from dataclasses import dataclass, field, replace

from toolglass.experiments.client.session import CHAT_PATH, Session
from toolglass.experiments.client.targets import Target
from toolglass.experiments.doctor import probes
from toolglass.experiments.doctor.results import DoctorCheck
from toolglass.upstream.session import StackSession
from toolglass.verdicts import Verdict
from toolglass.verdicts.causes import fix_for
from toolglass.verdicts.prompt_losses import PromptLosses, losses
from toolglass_adapters import stacks
from toolglass_adapters.model.codes import Blame
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.wire.jsonio import JsonObject, dumps


@dataclass(slots=True)
class SetupUnderTest:
    session: Session
    stack: StackSession
    target: Target
    max_tokens: int
    context_size: int | None = None
    samples: list[Verdict] = field(default_factory=list)
    """The native replies to `probes.PROMPTS`."""
    value_samples: list[Verdict] = field(default_factory=list)
    """Those to `probes.VALUES`."""
    signed: tuple[str | None, str | None] = (None, None)
    """The stack and version that a reply has shown."""
    two_calls: Verdict | None = None
    """A reply with several calls, if the model gave one."""

    @property
    def identity(self) -> tuple[str | None, str | None]:
        """The stack's name and version."""
        state = self.stack.state
        return (state.stack.name, state.version) if state.stack else self.signed

    def body(self, messages: list[JsonObject] | str, **fields: object) -> JsonObject:
        """A field that is None is left out."""
        said = probes.chat(messages) if isinstance(messages, str) else messages
        usual = {"tools": probes.TOOLS, "temperature": 0, "max_tokens": self.max_tokens}
        whole = {"model": self.target.model, "messages": said, **usual, **fields}
        return {key: value for key, value in whole.items() if value is not None}

    async def ask(
        self, messages: list[JsonObject] | str, channel: str = "native", **fields: object
    ) -> Verdict:
        return await self.send(dumps(self.body(messages, **fields)), channel)

    async def send(self, body: bytes, channel: str) -> Verdict:
        verdict = await self.session.probe(replace(self.target, channel=channel), body, "doctor")
        if verdict.stack and self.identity[0] is None:
            self.signed = verdict.stack, verdict.stack_version
            await self.stack.look_up(verdict.stack)
        return verdict

    async def losses(self, messages: list[JsonObject] | str, **fields: object) -> PromptLosses | None:
        body = self.body(messages, **fields)
        prompt = await self.stack.render(CHAT_PATH, body)
        return losses(CHAT.read_request(body), prompt.text) if prompt else None

    async def tokens(self, messages: list[JsonObject] | str, **fields: object) -> int | None:
        """The size of the prompt, at the cost of one generated token."""
        return (await self.ask(messages, "native", max_tokens=1, **fields)).facts.reply.prompt_tokens or None

    def failed(
        self,
        code: str,
        evidence: str,
        example: Verdict | None = None,
        blame: Blame = Blame.STACK,
        fix: str | None = None,
    ) -> DoctorCheck:
        fix = (
            fix
            or fix_for(stacks.stack_at(*self.identity), code)
            or "Upgrade the server, or try another stack."
        )
        return DoctorCheck(
            "failed", evidence, code, fix, blame, example.facts.exchange.id if example else None
        )
