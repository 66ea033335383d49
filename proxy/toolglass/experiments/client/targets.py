"""Where a command's own requests go: an upstream, a model and a channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from toolglass.config.settings import NAMED_VALUE, Settings, Upstream
from toolglass.errors import Option, ToolglassError
from toolglass.relay.refusals import RefusalError
from toolglass.relay.routing import Channels, Router
from toolglass_adapters import stacks


@dataclass(frozen=True, slots=True)
class Target:
    upstream: str
    """Its name in the settings."""
    model: str
    channel: str = "native"

    def __str__(self) -> str:
        place = f"{self.model} at {self.upstream}"
        return place if self.channel == "native" else f"{place}, channel {self.channel}"


def with_upstreams(settings: Settings, given: Sequence[str]) -> Settings:
    """Only the upstreams that were given: each a URL, NAME=URL, or the name of a configured one."""
    chosen: dict[str, Upstream] = {}
    for text in dict.fromkeys(given):
        named = NAMED_VALUE.fullmatch(text)
        place = named[2] if named else text
        # The key of the configured URL is not for any other.
        key = settings.upstream_key if settings.upstream in (None, place) else None
        found = settings.model_copy(update={"upstream": place, "upstream_key": key}).named_upstreams()
        name, upstream = next(iter(found.items()))
        name = named[1] if named else name
        if chosen.setdefault(name, upstream).address != upstream.address:
            raise ToolglassError(
                Option("upstream"), f": two upstreams are called {name}; name them, as in NAME=URL"
            )
    return (
        settings.model_copy(update={"upstream": next(iter(chosen)), "upstreams": chosen})
        if chosen
        else settings
    )


def check_channels(settings: Settings, channels: Sequence[str]) -> None:
    for channel in channels:
        settings.model_copy(update={"channel": channel}).check_for_relaying()


def targets_of(
    settings: Settings, upstreams: Sequence[str], models: Sequence[str], channels: Sequence[str]
) -> tuple[Settings, list[Target]]:
    """Every combination. What was not given is chosen as the relay would choose it for that model."""
    settings = with_upstreams(settings, upstreams)
    check_channels(settings, channels or [settings.channel])
    if not all(model.strip() for model in models):
        raise ToolglassError(Option("model"), " needs a name")
    router = Router(settings)
    unchosen: list[str | None] = [None]
    combinations = product([*settings.upstreams] if upstreams else unchosen, models, channels or unchosen)
    try:
        targets = [
            Target(router.choose(upstream, model).name, model, Channels(settings).choose(channel, model).name)
            for upstream, model, channel in combinations
        ]
    except RefusalError as error:
        raise ToolglassError(error.message) from error
    return settings, list(dict.fromkeys(targets))


def served_elsewhere(model: str, listed: dict[str, int | None], wanted: list[str]) -> bool:
    """Whether a model is meant for another upstream of a grid.

    In a grid, a server that lists another of the models and not this one is only there for that other.

    Asking anyway would mislead: llama.cpp answers to any name with the one model that it has.
    """
    names = [stacks.untagged(name) for name in (model, *wanted)]
    return names[0] not in listed and any(name in listed for name in names[1:])
