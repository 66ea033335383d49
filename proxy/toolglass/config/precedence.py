"""What is left of the settings in a file, once flags and distrust have had their say. Pure."""

from typing import Any

from toolglass_adapters.wire.jsonio import as_object

_PRIVACY = "privacy"


def only_privacy(in_file: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The settings that can only store less, and the names of the others. Nothing is redacted by default."""
    return {key: in_file[key] for key in in_file if key == _PRIVACY}, sorted(in_file.keys() - {_PRIVACY})


def beneath(flags: dict[str, Any], lower: dict[str, Any]) -> dict[str, Any]:
    """Settings without the rules by model that would send traffic elsewhere than the flags say."""
    left, listed = dict(lower), as_object(lower.get("upstreams"))
    if "channel" in flags:
        left.pop("model_channels", None)
    named = as_object(flags.get("upstreams"))
    if "upstream" in flags or not named.keys() <= listed.keys():
        if left.pop("upstream", None) not in (None, flags.get("upstream")):
            left.pop("upstream_key", None)  # it is the key of that other address
        unclaimed = {
            name: {key: value for key, value in one.items() if key != "models"}
            if isinstance(one, dict)
            else one
            for name, one in listed.items()
            if name not in named
        }
        if listed:  # the first takes what nothing claims
            left["upstreams"] = {name: listed.get(name, {}) for name in named} | unclaimed
    return left
