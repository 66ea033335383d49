"""The settings of `serve`, from the command and from Python alike."""

import os
from pathlib import Path
from typing import Any

from toolglass.config.location import locate
from toolglass.config.plugins import load_plugins
from toolglass.config.settings import Settings, load_settings, upstream_settings
from toolglass.errors import ToolglassError
from toolglass.relay.access import is_loopback
from toolglass.util import parsing
from toolglass.util.files import FilePath
from toolglass.util.parsing import OneOrMore


def service_settings(
    upstream: OneOrMore | None,
    config: FilePath | None,
    *,
    relays: bool = True,
    **given: Any,
) -> Settings:
    """Raises now for whatever would otherwise fail after start-up has begun. What is None was not given."""
    load_plugins()
    named = {key: value for key, value in upstream_settings(parsing.names(upstream)).items() if value}
    if given.get("db") is not None:
        given["db"] = os.fspath(given["db"])
    settings = load_settings(Path(config) if config else None, "wrapped" not in given, **given | named)
    if not settings.admin_token and not is_loopback(settings.host):
        raise ToolglassError(
            f"{settings.host} is not loopback, so the admin port needs TOOLGLASS_ADMIN_TOKEN"
        )
    if relays:
        settings.check_for_relaying()
    locate(settings.db)
    return settings
