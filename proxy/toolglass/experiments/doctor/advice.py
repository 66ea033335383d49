"""Finds the channel to advise. It asks `auto`'s policy, and then tries what that names."""

from toolglass.channels.incoming import Incoming
from toolglass.experiments.client.session import CHAT_PATH
from toolglass.experiments.client.workers import Workers
from toolglass.experiments.doctor import probes
from toolglass.experiments.doctor.results import DoctorResult
from toolglass.experiments.doctor.setup import SetupUnderTest
from toolglass.repair.policy import channel_that_does, next_step
from toolglass.repair.steps import Attempt, Known, Probe
from toolglass.upstream.learning import probed
from toolglass.verdicts import Verdict
from toolglass.verdicts.observations import signature
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.wire.jsonio import dumps


async def _channel_for(setup: SetupUnderTest, native: Verdict) -> str:
    incoming = Incoming(CHAT_PATH, CHAT, native.facts.exchange.request_body, [])
    known = Known(CHAT.name, incoming.request, setup.stack.state.stack)
    while isinstance(step := next_step([Attempt("native", native)], known), Probe):
        known = await probed(step, setup.stack, incoming, known)
    return channel_that_does(step)


def is_intact(reply: Verdict, native: Verdict | None) -> bool:
    """Where the stack changed a value, a reply must have the one that the model wrote."""
    said = native and native.facts.said
    is_as_written = not said or signature(reply.facts.reply.calls) == signature(said.deliverable)
    return reply.rate_facts.delivered and is_as_written


async def choose_channel(setup: SetupUnderTest, result: DoctorResult, workers: Workers) -> None:
    """Picks the one that delivers most, and of equals the one that intervenes least."""
    needed = [await _channel_for(setup, one) for one in setup.samples]
    altered = [one for one in setup.value_samples if await _channel_for(setup, one) == "auto"]
    result.works = 2 * sum(one.rate_facts.delivered for one in setup.samples) >= len(probes.PROMPTS)
    intact = (one for one, name in zip(setup.samples, needed, strict=True) if name != "auto")
    hits = {"native": sum(one.rate_facts.delivered for one in intact)}
    result.delivered["native"] = f"{hits['native']} of {len(setup.samples) + len(altered)}"
    tests: list[tuple[bytes, Verdict | None]] = [(dumps(setup.body(one)), None) for one in probes.PROMPTS]
    tests += [(one.facts.exchange.request_body, one) for one in altered]
    named = {*needed, *["auto" for _ in altered]} - {"native"}
    worth_trying = [*named, "auto"] if len(named) == 1 else ["auto"] if named else []
    # A model that calls no tools as they are offered is no fault that `auto` repairs, but a hint may help it.
    for channel in dict.fromkeys(worth_trying + ([] if result.works else ["text", "constrained"])):
        if len(tests) not in hits.values() and not workers.stopping:
            hits[channel] = sum([is_intact(await setup.send(body, channel), one) for body, one in tests])
            result.delivered[channel] = f"{hits[channel]} of {len(tests)}"
    best = max(hits, key=hits.__getitem__)
    result.channel = best if 2 * hits[best] >= len(probes.PROMPTS) else None
