"""The digests in the episode names of runs and replays, by which they resume.

The hashed bytes are a stored format: a change would make every half-finished run start again.
"""

from hashlib import sha256

from toolglass.channels.definition import Channel, stored_form
from toolglass.experiments.client.targets import Target
from toolglass_adapters.formats.gold import Case
from toolglass_adapters.wire.jsonio import JsonObject, dumps


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:8]


def setup_bytes(address: str, channel: Channel, model: str, seed: int | None, fields: JsonObject) -> bytes:
    """All that a run's requests to one target have in common."""
    described = ", ".join(f"{key}={value!r}" for key, value in stored_form(channel).items())
    return dumps([address, f"Channel({described})", model, seed, fields], sort_keys=True)


def job_digest(setup: bytes, case: Case, max_turns: int | None, live: JsonObject | None = None) -> str:
    """The digest of one case on one set-up. Only a task has `max_turns`, and only a user's task `live`."""
    more = [case.answers, live] if case.answers else []
    return _digest(setup + dumps([case.suite, case.messages, case.gold.tools, max_turns, *more]))


def target_digest(target: Target) -> str:
    """The digest of where a replay sends its requests."""
    named = f"upstream={target.upstream!a}, model={target.model!a}, channel={target.channel!a}"
    return _digest(f"Target({named})".encode())
