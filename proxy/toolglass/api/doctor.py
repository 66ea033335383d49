"""`doctor`: checks that a stack and model can call tools."""

from dataclasses import dataclass
from functools import partial

from toolglass.api.connect import migrated, settings_from
from toolglass.api.own_tools import OwnTools, own_tools
from toolglass.api.sending import send
from toolglass.errors import IncompleteError, Interrupted, Option, ToolglassError
from toolglass.experiments.client.resend import upstream_for
from toolglass.experiments.client.targets import targets_of
from toolglass.experiments.doctor import CHECKS, STEPS, DoctorCheck, DoctorResult, examine_all
from toolglass.experiments.doctor.results import ToolAccount, ToolFault
from toolglass.util import defaults, parsing
from toolglass.util.files import FilePath
from toolglass.util.monitor import SILENT, Monitor
from toolglass.util.parsing import OneOrMore
from toolglass.verdicts.facts import facts_of

__all__ = ["CHECKS", "DoctorCheck", "DoctorReport", "DoctorResult", "ToolAccount", "ToolFault", "doctor"]


@dataclass(frozen=True, slots=True)
class DoctorReport:
    """What `doctor` found."""

    setups: list[DoctorResult]
    """One for each upstream and model."""
    port: int
    """The one on which `serve` would listen, for advice on a `base_url`."""

    @property
    def works(self) -> bool:
        """Whether a harness would get valid calls on every set-up."""
        return all(setup.works for setup in self.setups)


def doctor(
    *,
    model: OneOrMore | None = None,
    upstream: OneOrMore | None = None,
    max_tokens: int = defaults.DOCTOR_MAX_TOKENS,
    tools: FilePath | None = None,
    mcp: str | None = None,
    from_: str | None = None,
    db: FilePath | None = None,
    config: FilePath | None = None,
    monitor: Monitor = SILENT,
) -> DoctorReport:
    """Checks each model on each upstream, and says what to change. Its requests are stored as probes.

    It also checks the user's own tools, and runs none: those in a `tools` file, of an `mcp` server, or of the
    exchange that they are taken `from_`. That exchange's model and upstream are then the defaults.
    """
    parsing.check_range(max_tokens, 16, None, "max_tokens")
    settings, models, upstreams = settings_from(config, db), parsing.names(model), parsing.names(upstream)
    own = own_tools(settings, tools, mcp, from_) if models or from_ else OwnTools([])
    if own.exchange:
        models = models or parsing.names(facts_of(own.exchange).request.model)
        upstreams = upstreams or [upstream_for(own.exchange, settings)]
    if not models:
        raise ToolglassError("give ", Option("model"))
    settings, targets = targets_of(settings, upstreams, models, ["native"])
    result = DoctorReport([], settings.port)
    with migrated(settings) as database:
        work = partial(examine_all, targets, max_tokens, own.specs, result.setups)
        workers = send(settings, database, work, monitor, "Checking", (STEPS + len(own.specs)) * len(targets))
    if workers.stopping:
        raise Interrupted(result)
    if errors := [f"{one.model} at {one.upstream}: {one.error}" for one in result.setups if one.error]:
        raise IncompleteError("; ".join(errors), result=result)
    if unserved := [name for name in models if all(one.model != name for one in result.setups)]:
        raise IncompleteError(f"no upstream lists the model {unserved[0]!r}", result=result)
    return result
