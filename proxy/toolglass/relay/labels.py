"""Takes Toolglass's labels out of a request's path and headers. Pure."""

from dataclasses import dataclass
from urllib.parse import unquote

from toolglass_adapters.formats.records import MAX_LABEL, is_label
from toolglass_adapters.model.exchange import is_base_url

NAMES = ("channel", "run", "episode", "case", "upstream", "witness")
HEADERS = {f"x-toolglass-{name}".encode(): name for name in (*NAMES, "probe", "replay-of")}


@dataclass(slots=True)
class LabelledPath:
    path: str
    """What goes upstream, still percent-encoded as it came."""
    labels: dict[str, str]
    problem: str | None = None
    base_url: str = ""
    """What came before `path`, without the channel, for advice on trying another."""


def _take(found: LabelledPath, name: str, value: str) -> None:
    if name == "witness" and value not in ("on", "off"):
        found.problem = "the witness label must be on or off"
    elif is_label(value):
        found.labels[name] = value
    else:
        found.problem = f"the {name} label must be 1 to {MAX_LABEL} printable UTF-8 characters"


def take_labels(raw_path: str, headers: list[tuple[bytes, bytes]]) -> LabelledPath:
    """A request's labels, and its path without them.

    A header wins over the path, since the path is set once for a client and headers for each request.
    """
    found, host = LabelledPath(raw_path, {}), ""
    while True:
        name, _, rest = found.path[1:].partition("/")
        if name not in NAMES or not rest:
            break
        value, slash, rest = rest.partition("/")
        if name in found.labels:
            found.problem = f"the path gives the {name} label twice"
        found.path = slash + rest or "/"
        if found.path.startswith("//"):  # a base URL that was pasted with its trailing slash
            found.path = found.path[1:]
        if name != "channel":
            found.base_url += f"/{name}/{value}"
        _take(found, name, unquote(value, errors="surrogateescape"))
    for key, raw in headers:
        if key in HEADERS:
            _take(found, HEADERS[key], raw.decode(errors="surrogateescape"))
        elif key == b"host":
            host = raw.decode("latin-1")
    base_url = f"http://{host}{found.base_url}"
    found.base_url = base_url if is_base_url(base_url) else ""
    return found
