"""Our parser advice against the parsers of an installed vLLM and SGLang. No server or model is needed."""

import json
import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.dialect_samples import samples
from toolglass_adapters.stacks import BY_NAME

# Plainer than the ordinary tests' call, since many parsers take no dot in a name or no bracket in a value.
TOOL, ARGUMENTS = "find_all", {"q": "tides, d'été", "n": 7}
SCHEMA = {"type": "object", "properties": {"q": {"type": "string"}, "n": {"type": "integer"}}}
QUIET = {
    "VLLM_TARGET_DEVICE": "cpu",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
# Parsers that we do not advise, by the dialect that they share with one that we do.
RELATIVES = {
    "vllm": {
        "hermes": "ernie45 granite4 qwen3_json ripple",
        "llama3_json": "llama4_json",
        "qwen3_xml": "granite_toolcall_parser mimo qwen3_xml qwen4 step3p5 step5",
        "zyphra": "zaya_xml",
        "muse": "musespark",
        "glm": "ling3 poolside_v1",
    },
    "sglang": {
        "hermes": "trinity",
        "inkling": "inkling2",
        "qwen3_xml": "granite_toolcall_parser mimo nanbeige qwen4 step3p5 step5",
        "glm": "flint ling3 poolside_v1 spark25",
    },
}
# These read whatever format a checkpoint declares, so they have no dialect.
FORMLESS = {"vllm": {"hf"}, "sglang": {"response_template"}}
# These need a model's own tokenizer, or a package that the stack does not install.
NOT_RUN = {"vllm": {"beam", "cohere_command3", "cohere_command4", "openai"}, "sglang": {"ergo"}}


class Installed(NamedTuple):
    stack: str
    names: set[str]
    readings: dict[tuple[str, str], list]
    """By parser and dialect: what it made of each sample."""


def advised(stack):
    """Each parser that our advice names, in a flag or in a note, with its dialect."""
    return {
        (name, dialect)
        for dialect, parser in BY_NAME[stack].parsers.items()
        for name in [parser.name, *re.findall(r"`([\w\-]+)`", parser.note or "")]
    }


def covered(stack):
    relatives = {(name, dialect) for dialect, names in RELATIVES[stack].items() for name in names.split()}
    return advised(stack) | relatives


@pytest.fixture(scope="module", params=["vllm", "sglang"])
def installed(request):
    stack = request.param
    variable = f"TOOLGLASS_LIVE_{stack.upper()}_PYTHON"
    if not (python := os.environ.get(variable)):
        pytest.skip(f"{variable} is not set")
    trials = [
        (name, dialect, body + closer)
        for dialect, body, closer in samples(TOOL, ARGUMENTS["q"], whole_replies=True)
        for name, its_dialect in covered(stack)
        if its_dialect == dialect and name not in NOT_RUN[stack]
    ]
    job = {
        "tools": [{"type": "function", "function": {"name": TOOL, "parameters": SCHEMA}}],
        "texts": [(name, text) for name, _, text in trials],
    }
    command = [python, str(Path(__file__).with_name("parser_probe.py")), stack]
    done = subprocess.run(
        command, input=json.dumps(job), text=True, capture_output=True, env=os.environ | QUIET, timeout=600
    )
    assert done.returncode == 0, done.stderr
    answer, readings = json.loads(done.stdout.splitlines()[-1]), defaultdict(list)
    for (name, dialect, _), reading in zip(trials, answer["readings"], strict=True):
        readings[name, dialect].append(reading)
    return Installed(stack, set(answer["names"]), readings)


def test_every_parser_that_we_name_exists(installed):
    assert {name for name, _ in covered(installed.stack)} - installed.names == set()


def test_every_parser_has_a_dialect(installed):
    assert installed.names - {name for name, _ in covered(installed.stack)} == FORMLESS[installed.stack]


def test_every_parser_reads_its_dialect_as_we_do(installed):
    """One sample is enough: Toolglass takes more spellings of a dialect than any one parser does."""
    unread = {pair: got for pair, got in installed.readings.items() if [[TOOL, ARGUMENTS]] not in got}
    assert installed.readings
    assert unread == {}
