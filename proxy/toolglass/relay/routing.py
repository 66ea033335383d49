"""Chooses a request's upstream and channel. Only configured ones can be chosen."""

from base64 import b64encode
from fnmatch import fnmatchcase
from urllib.parse import unquote, urlsplit

from yarl import URL

from toolglass.channels import Channel
from toolglass.config.settings import Settings, Upstream
from toolglass.relay.refusals import RefusalError
from toolglass.util.text import clip
from toolglass_adapters.wire.headers import Headers


class Route:
    """An upstream, with all that a request needs worked out beforehand."""

    def __init__(self, name: str, upstream: Upstream) -> None:
        self.name, self.address, self.models = name, upstream.address, upstream.models
        self.tls, self.key = upstream.tls(), upstream.key
        parts, self._prefix = urlsplit(upstream.url), URL(self.address).raw_path.rstrip("/")
        self.authorization: str | None = None
        """From the URL's own user and password, for requests that bring none."""
        if parts.username is not None:
            credentials = unquote(f"{parts.username}:{parts.password or ''}")
            self.authorization = "Basic " + b64encode(credentials.encode()).decode()

    @property
    def credentials(self) -> Headers:
        """The headers for a request that brings no key of its own."""
        value = f"Bearer {self.key}" if self.key else self.authorization
        return [("authorization", value)] if value else []

    def target(self, path: str, query: str) -> str:
        """The request's target at the upstream.

        Never requoted. It starts with a slash, so no upstream can take it for another host's.
        """
        path = self._prefix + (path if path.startswith("/") else f"/{path}")
        return f"{path}?{query}" if query else path


class Router:
    def __init__(self, settings: Settings) -> None:
        self.routes = {name: Route(name, upstream) for name, upstream in settings.named_upstreams().items()}
        self._first = next(iter(self.routes.values()))
        catch_all = (route for route in self.routes.values() if not route.models)
        self._default = self._first if settings.upstream is not None else next(catch_all, None)
        self.needs_model = any(route.models for route in self.routes.values())

    def choose(self, label: str | None, model: str | None) -> Route:
        """The upstream for a request: by label, then by model name, then the default."""
        if label is not None:
            if label not in self.routes:
                known = ", ".join(self.routes)
                raise RefusalError("unknown_upstream", f"there is no upstream {label!r}; choose from {known}")
            return self.routes[label]
        if model is None:
            return self._default or self._first
        for route in self.routes.values():
            if any(fnmatchcase(model, pattern) for pattern in route.models):
                return route
        if self._default is None:
            known = ", ".join(pattern for route in self.routes.values() for pattern in route.models)
            raise RefusalError(
                "unknown_model", f"no upstream serves {clip(model, 200)!r}; they serve {known}"
            )
        return self._default


class Channels:
    def __init__(self, settings: Settings) -> None:
        self._channels, self._by_model = settings.all_channels(), settings.model_channels
        self.default, self.needs_model = settings.channel, bool(settings.model_channels)
        self.may_be_auto = "auto" in (settings.channel, *settings.model_channels.values())
        """For a request with no label."""

    def choose(self, label: str | None, model: str | None) -> Channel:
        """The channel for a request: by label, then by model name, then the default."""
        if label is None and model is not None:
            label = next(
                (name for pattern, name in self._by_model.items() if fnmatchcase(model, pattern)), None
            )
        channel = self._channels.get(label or self.default)
        if channel is None:
            known = ", ".join(self._channels)
            raise RefusalError("unknown_channel", f"there is no channel {label!r}; choose from {known}")
        return channel
