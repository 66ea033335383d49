"""Runs in a stack's own Python: parser_probe.py STACK, with a job in JSON as its input.

Its last line of output has the stack's parser names, and what the named parser made of each text.
"""

import json
import re
import sys

_MARKER = re.compile(r"\]<\]minimax\[>\[|<[^<>\s]{1,60}>|\[[A-Z_]{3,20}\]")
_ALWAYS = "<think></think><tool_call></tool_call>"


def tokenizer_for(text):
    """Parsers look their markers up in a vocabulary, so this one has those of the text."""
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    words = dict.fromkeys(["?", *_MARKER.findall(text + _ALWAYS)])
    model = models.WordLevel({word: number for number, word in enumerate(words)}, unk_token="?")
    return PreTrainedTokenizerFast(tokenizer_object=Tokenizer(model))


def vllm(tools):
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.tool_parsers import ToolParserManager

    def read(name, text):
        request = ChatCompletionRequest(model="m", messages=[], tools=tools, tool_choice="auto")
        parser = ToolParserManager.get_tool_parser(name)(tokenizer_for(text), request.tools)
        calls = parser.extract_tool_calls(text, request).tool_calls
        return [(call.function.name, call.function.arguments) for call in calls]

    return ToolParserManager.list_registered(), read


def sglang(tools):
    from sglang.srt.entrypoints.openai.protocol import Tool
    from sglang.srt.function_call.function_call_parser import FunctionCallParser
    from sglang.srt.function_call.parser_names import TOOL_CALL_PARSER_NAMES

    def read(name, text):
        parser = FunctionCallParser([Tool(**tool) for tool in tools], name, tokenizer=tokenizer_for(text))
        return [(call.name, call.parameters) for call in parser.parse_non_stream(text)[1]]

    return TOOL_CALL_PARSER_NAMES, read


def attempt(read, name, text):
    try:
        return [(tool, json.loads(arguments)) for tool, arguments in read(name, text)]
    except Exception as error:
        return repr(error)


if __name__ == "__main__":
    job = json.load(sys.stdin)
    names, read = {"vllm": vllm, "sglang": sglang}[sys.argv[1]](job["tools"])
    readings = [attempt(read, name, text) for name, text in job["texts"]]
    print("\n" + json.dumps({"names": list(names), "readings": readings}))
