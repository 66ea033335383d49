"""`plugins`: what is installed."""

from toolglass.config.plugins import Plugin, load_plugins


def plugins() -> list[Plugin]:
    """The installed plug-ins, each with what it adds. Raises PluginError if one is broken."""
    return list(load_plugins())
