"""Asks a stack for the evidence that a reply does not hold: the text of tokens, the prompt, a replay."""

import re
from dataclasses import replace

from toolglass.relay.witnessed_request import WitnessedRequest
from toolglass.util import clock
from toolglass.witness.reading import RawOutput, ReplyReader, adds_up, output_of
from toolglass.witness.replays import extends, is_quoted_in, is_same_reply
from toolglass_adapters.model.observation import Observation
from toolglass_adapters.model.turn import Reply
from toolglass_adapters.stacks.revealing import Prompt

_MARKERS = re.compile(r"<\|[^<>]{1,60}\|>|\[/?[A-Z_]{3,40}\]")
_MORE_TOKENS = 4096
TOO_FEW = "the stack showed fewer tokens than it counted, as it does under speculative decoding"
DIFFERS = "a replay drew another sample, so it does not count"


def missing(why: str) -> Observation:
    return Observation("missing", clock.now_us(), reply=why)


async def spelled(output: RawOutput, witnessed: WitnessedRequest) -> str | None:
    """The text of the model's tokens, or None if the stack will not spell their ids."""
    stack, model, spellings = witnessed.stack, witnessed.asking.request.model or "", []
    for ids in output.unspelled:
        text = await witnessed.client.ask(stack.detokenize(model, ids)) if stack.detokenize else None
        if text is None and len(output.parts) == 1:
            return None
        spellings.append(text or "")
    return output.text(spellings)


async def rendered(witnessed: WitnessedRequest) -> Prompt | None:
    render, asking = witnessed.stack.render, witnessed.asking
    if render is None or not asking.protocol.chat_shaped:
        return None
    return await witnessed.client.ask(render(witnessed.path, asking.again(stream=False).body))


async def _sent_again(witnessed: WitnessedRequest, *, stream: bool) -> tuple[Reply, RawOutput, bool] | None:
    """The reply, its tokens, and whether those are all that it counts."""
    asking = witnessed.asking.again(stream=stream)
    status, body = await witnessed.client.send(witnessed.path, asking.with_addition(), asking.tap.headers)
    if status == 0:
        return None
    reader = ReplyReader(asking)
    reply = asking.protocol.read_reply(reader.feed(body) + reader.close() if stream else reader.whole(body))
    is_whole = adds_up(reader.pieces, asking, reply.completion_tokens)
    return reply, output_of(reader.pieces, asking, reply), is_whole


async def _replay_whole(witnessed: WitnessedRequest, first: Reply) -> Observation:
    """For a stream that left tokens out: the same request, answered whole."""
    if (found := await _sent_again(witnessed, stream=False)) is None:
        return missing("the stack gave no answer to the replay")
    reply, output, is_whole = found
    if not is_whole:
        return missing(TOO_FEW)
    if not is_same_reply(first, reply) or (text := await spelled(output, witnessed)) is None:
        return missing(DIFFERS)
    return Observation("replay", clock.now_us(), text=text, cut=output.cut, reproduces=True)


async def _replay_raw(witnessed: WitnessedRequest, first: Reply) -> Observation:
    """For a reply that the parser failed on: the same prompt and seed, with no parser."""
    asking, complete = witnessed.asking, witnessed.stack.complete
    if complete is None or (prompt := await rendered(witnessed)) is None:
        return missing("the stack does not show its prompt, which a replay needs")
    shown = output_of(witnessed.reader.pieces, asking, first).text()
    limit = asking.request.max_tokens or len(witnessed.reader.pieces) + _MORE_TOKENS
    request = replace(asking.request, max_tokens=limit)
    if (
        raw := await witnessed.client.ask(complete(prompt.text, witnessed.path, asking.body, request))
    ) is None:
        return missing("the stack gave no answer to the replay")
    counts = is_quoted_in(raw.text, first.error or "")
    # This goes last, since the parser fails once more on it, and that can cost the stack a slot.
    if (
        not (counts or shown)
        and asking.tap.in_streams
        and (again := await _sent_again(witnessed, stream=True))
    ):
        shown = again[1].text() if again[0].finish is None else ""
    if not (counts or extends(raw.text, shown)):
        return missing(DIFFERS)
    return Observation("replay", clock.now_us(), text=raw.text, cut=raw.cut, reproduces=True)


def repeats(witnessed: WitnessedRequest, first: Reply, text: str) -> bool:
    """Whether a raw output is shown to be the sample that the parser failed on."""
    shown = output_of(witnessed.reader.pieces, witnessed.asking, first).text()
    is_all_but_markers = (
        bool(first.content.strip()) and _MARKERS.sub("", text).strip() == first.content.strip()
    )
    return is_quoted_in(text, first.error or "") or extends(text, shown) or is_all_but_markers


async def replayed(witnessed: WitnessedRequest, first: Reply) -> Observation:
    """The raw output of a reply from a replay, or else why that does not count."""
    return await (_replay_whole if first.finish else _replay_raw)(witnessed, first)


def silence(seconds: float) -> Observation:
    said = (
        f"after this failure, the next request got no answer in {seconds:.0f} s, though it was the only one"
    )
    return Observation("no_answer", clock.now_us(), reply=said)


async def cached_again(witnessed: WitnessedRequest) -> None:
    """Has the stack read a turn's prompt once more, so that its cache ends on that turn."""
    asking = witnessed.asking.again(stream=False)
    await witnessed.client.send(witnessed.path, asking.protocol.with_token_limit(asking.body, 1))
