"""The requests that `doctor` sends. The usual ones fit a context of 512 tokens, with room for a reply."""

from collections.abc import Callable

from toolglass_adapters.model.turn import Message, native_call
from toolglass_adapters.protocols.chat.writing import function_spec, write_message
from toolglass_adapters.wire.jsonio import JsonObject

SYSTEM = "You are a helpful assistant. Use a tool when one fits."


WEATHER, TIMER = "get_weather", "set_timer"
TOOLS = [
    function_spec(WEATHER, "Get the current weather in a city", city={"type": "string"}),
    function_spec(TIMER, "Start a countdown timer", minutes={"type": "integer"}),
]
PROMPTS = {
    "What is the weather in Lisbon?": WEATHER,
    "Start a timer for 12 minutes.": TIMER,
    "Check the weather in Nairobi.": WEATHER,
    "Please set a timer for 45 minutes.": TIMER,
}
"""Each needs one call, of this tool."""
ONE_CALL = next(iter(PROMPTS))
TWO_CALLS = "What is the weather in Lisbon and in Oslo?"
NO_CALL = "Hello, who are you?"

LIMITS: dict[str, tuple[str, object]] = {
    "minimum": ("seats", 1),
    "maximum": ("seats", 9),
    "default": ("seats", 1),
    "pattern": ("flight", "^[A-Z]{2}[0-9]{3}$"),
}
"""Each keyword's parameter and value."""


VALUES: dict[str, tuple[JsonObject, str, Callable[[object], bool]]] = {
    "white space at the edge of a string": (
        function_spec("save_line", "Save one line of a file, with its indentation", line={"type": "string"}),
        'Save this line exactly, with its two leading spaces: "  depth: 4"',
        lambda value: isinstance(value, str) and value != value.strip(),
    ),
    "a long integer": (
        function_spec("get_invoice", "Get an invoice by its number", number={"type": "integer"}),
        "Get the invoice with the number 9007199254740993.",
        lambda value: type(value) is int and float(value) != value,
    ),
    "digits in a string": (
        function_spec("find_parcel", "Find a parcel by its code", code={"type": "string"}),
        'Find the parcel with the code "4200".',
        lambda value: isinstance(value, str) and value.isdecimal(),
    ),
}
"""Values that parsers change: each with a tool, a prompt, and the test of whether the model wrote one."""


def booking_tool(*limits: str, structure: bool = False) -> JsonObject:
    """A tool whose schema has much to lose.

    With the given keywords of `LIMITS`, and perhaps with a reference and alternatives.
    """
    properties: dict[str, JsonObject] = {"seats": {"type": "integer"}, "flight": {"type": "string"}}
    for keyword in limits:
        parameter, value = LIMITS[keyword]
        properties[parameter][keyword] = value
    if structure:
        properties["cabin"] = {"type": "string", "enum": ["economy", "business"]}
        properties["traveller"] = {"$ref": "#/$defs/person"}
        properties["voucher"] = {"oneOf": [{"type": "string"}, {"type": "integer"}]}
    tool = function_spec("book_flight", "Book a flight", **properties)
    person = {"type": "object", "properties": {"surname": {"type": "string"}}}
    tool["function"]["parameters"] |= {"$defs": {"person": person}} if structure else {}
    return tool


def chat(*messages: Message | str) -> list[JsonObject]:
    said = [Message("user", one) if isinstance(one, str) else one for one in messages]
    return [write_message(message) for message in (Message("system", SYSTEM), *said)]


def history(city: str = "Tromso", result: str = "Sleet, and a gale from the north") -> list[JsonObject]:
    call_id = "call00001"  # some templates want exactly nine letters and digits
    call = Message("assistant", calls=[native_call(WEATHER, {"city": city}, call_id)])
    return chat("What is the weather up there?", call, Message("tool", result, call_id=call_id))


def filler(words: int) -> str:
    """Text of so many words, which take at least a token each under any tokenizer."""
    cycle = ("the", "sea", "is", "calm", "and", "the", "wind", "is", "low")
    return " ".join(cycle[index % len(cycle)] for index in range(words))


def too_long(words: int) -> list[JsonObject]:
    """A conversation that overflows the context.

    The excess is in an old turn. A stack that drops it is then quick to answer.
    """
    return chat(filler(words), Message("assistant", "Noted."), "Say OK.")
