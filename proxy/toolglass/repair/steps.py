"""The steps of a turn, and what they are decided from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from toolglass.channels import Channel
from toolglass.channels.converting import Destination
from toolglass.repair.remedies import Repair, repair_of
from toolglass.repair.template_probes import Roles
from toolglass.verdicts import Verdict
from toolglass.verdicts.outcomes import FINISHED
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.model.turn import Reply, Request
from toolglass_adapters.stacks import Stack


class Lesson(NamedTuple):
    channel: str
    """The one that works. It is `native` where the calls can be repaired from the same generation."""
    cause: str
    """The fault that `native` showed."""


@dataclass(frozen=True, slots=True)
class Known:
    """What is known of a request and its set-up. The answer to a `Probe` is None until it is asked for."""

    protocol: str
    request: Request
    stack: Stack | None = None
    lesson: Lesson | None = None
    raw_is_proven: bool = False
    """One of this model's completions has held a call with its markers."""
    raw_drops_markers: bool = False
    patience_s: float = 0
    """The setting `replay_timeout`."""
    unfit: frozenset[str] = frozenset()
    """The channels that cannot carry this request."""
    max_context: int = 0
    destination: Destination | None = None
    prompt_fault: str | None = None
    """What `native` would lose of the prompt, and the `destination` puts right."""
    converts: bool = False
    """Whether the stack's chat API is known to take the request, converted."""
    renders_tools: bool | None = None
    prompt_without_tools: Observation | None = None
    writes_bare_values: bool | None = None
    roles: Roles | None = None


@dataclass(frozen=True, eq=False)
class Attempt:
    """One sending of a request, and what came of it."""

    via: str
    verdict: Verdict
    took_s: float = 0

    @cached_property
    def repair(self) -> Repair:
        return repair_of(self.verdict)

    @property
    def is_answer(self) -> bool:
        """Whether the harness could go on from it."""
        return self.verdict.outcome in FINISHED or isinstance(self.repair, Reply)


class Unanswered(NamedTuple):
    """A sending that got no reply."""

    via: str
    was_refused: bool = False
    """By Toolglass. Only asking the stack shows some of what `raw` cannot do."""


class Probe(NamedTuple):
    """Ask the stack to render a prompt, to fill in a field of `Known`."""

    field: Literal["destination", "renders_tools", "writes_bare_values", "roles"]


class Send(NamedTuple):
    via: str
    channel: Channel
    is_checked: bool = True
    """Whether its reply is judged before the harness gets its calls. If not, the turn ends with it."""
    holds_all: bool = False
    avoids: str | None = None
    """The fault that `native` is known to have."""
    wait_s: float | None = None
    """How long its reply may take to begin."""
    slot_wait_s: float | None = None
    """If the stack may have lost its slot: how long a silence shows that it has."""


class Deliver(NamedTuple):
    """End the turn with an attempt's reply, repaired if it has a repair."""

    attempt: Attempt


class Fail(NamedTuple):
    """End the turn with the reason why the last sending got no reply."""


NextStep: TypeAlias = Probe | Send | Deliver | Fail
