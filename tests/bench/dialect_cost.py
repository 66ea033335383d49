"""Whether reading text is linear, on the worst inputs we know: python tests/bench/dialect_cost.py

Prints how many times longer ten times the text takes, whole and streamed. Linear is about 10.
"""

import time

from toolglass.channels.restore import CallRestorer
from toolglass_adapters.dialects import read_text
from toolglass_adapters.model.turn import Request, Tool

TOOLS = {"ping": Tool("ping")}
REPEATED = [
    *(
        "[",
        "{",
        "<",
        "`",
        " ",
        "Action",
        "[ping(",
        '{"name": "ping", "arguments": ',
        '{"name": "x"} ',
        "</think>",
    ),
    *(
        "<tool_call>",
        '<tool_call>{"',
        "<tool_call>{",
        "[TOOL_CALLS][{",
        "<tool_call>x(",
        "<|tool_call_start|>[ping(a='",
    ),
    *(
        "<function=ping><parameter=a>",
        "<tool_call>ping<arg_key>",
        "<|tool_call>call:ping{a:[",
        "```tool_code\nprint(",
    ),
    *(
        '<tool_call>{"name": "ping", "arguments": {}}</tool_call>',
        '{"name": "ping", "arguments": {}} {"name": "x"}',
    ),
]


def whole(text):
    read_text(text, "", TOOLS)


def streamed(text):
    restorer = CallRestorer(Request(tools=TOOLS))
    for at in range(0, len(text), 8):
        restorer.feed(text[at : at + 8])
    restorer.finish("", "", [])


def seconds(read, text):
    began = time.process_time()
    read(text)
    return time.process_time() - began


def main():
    streamed("".join(REPEATED))  # compiles the patterns
    for read in (whole, streamed):
        ratios = {}
        for piece in REPEATED:
            text = piece * (10_000 // len(piece))
            ratios[piece] = seconds(read, text * 10) / max(1e-3, min(seconds(read, text) for _ in range(3)))
        worst = max(ratios, key=ratios.get)
        print(f"{read.__name__}: at worst {ratios[worst]:.0f} times as long, on {worst!r}")


if __name__ == "__main__":
    main()
