"""`repro` makes a failing request small and neutral, and writes the report."""

import json
import random
import re
import subprocess

import pytest

import toolglass
from tests.support import wire
from tests.support.running import cli, report, sql
from tests.support.stack import Stack, tagged
from tests.support.unknown_server import generations, recorded, server
from tests.support.wire import assistant, call, request, result, tool, user

PATHS = {"chat": wire.CHAT, "responses": "/v1/responses", "messages": "/v1/messages", "ollama": "/api/chat"}


class Secrets:
    """Makes up private words, names and numbers, and remembers them."""

    def __init__(self, seed):
        self._chance, self.planted = random.Random(seed), []

    def _plant(self, letters, size):
        self.planted.append("".join(self._chance.choices(letters, k=size)))
        return self.planted[-1]

    def word(self):
        return self._plant(self._chance.choice(["qxzjvkw", "QXZjvk", "qx7z3f", "жщюя", "陳鄭黃", "éçñqx"]), 7)

    def name(self):
        return f"{self._plant('qxzjvkw', 6)}_{self._plant('qxzjvkw', 5)}"

    def number(self):
        return int(self._plant("2345678", self._chance.choice([5, 9, 18])))

    def text(self, words=12):
        return " ".join(
            self._chance.choice([self.word, self.name, lambda: str(self.number())])() for _ in range(words)
        )


def agents_request(api, secrets):
    """With something private in every part."""
    text, name, key, call_id = secrets.text, secrets.name(), secrets.name(), secrets.name()
    own = {
        "type": "string",
        "description": text(),
        "enum": [secrets.word()],
        "pattern": f"^{secrets.word()}$",
    }
    schema = {
        "type": "object",
        "title": text(2),
        "required": [key],
        "$defs": {secrets.name(): {"const": secrets.number()}},
    }
    schema["properties"] = {
        key: own,
        secrets.name(): {"maximum": secrets.number(), "default": secrets.number() / 100},
    }
    spec, values = {"name": name, "description": text()}, {key: text(3), "n": secrets.number()}
    values["options"] = {"temperature": secrets.number()}
    body = {
        "model": "m",
        "stream": False,
        "metadata": {secrets.name(): text(2)},
        secrets.name(): [secrets.number()],
    }
    system, asked, answer = text(40), user(text()), text(20)
    if api == "responses":
        made = {"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(values)}
        items = [asked, made, {"type": "function_call_output", "call_id": call_id, "output": answer}]
        return body | {
            "instructions": system,
            "input": items,
            "tools": [{"type": "function", **spec, "parameters": schema}],
        }
    if api == "messages":
        made = {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": call_id, "name": name, "input": values}],
        }
        back = user([{"type": "tool_result", "tool_use_id": call_id, "content": answer}])
        return body | {
            "max_tokens": 99,
            "system": system,
            "messages": [asked, made, back],
            "tools": [spec | {"input_schema": schema}],
        }
    made = assistant(text(), call(name, json.dumps(values) if api == "chat" else values, call_id))
    messages = [
        {"role": "system", "content": system},
        asked | {"name": secrets.name()},
        made,
        result(answer, call_id),
    ]
    tools = [{"type": "function", "function": spec | {"parameters": schema}}]
    return body | {"messages": messages, "tools": tools, "seed": secrets.number(), "stop": [secrets.word()]}


@pytest.mark.parametrize("api", PATHS)
@pytest.mark.parametrize("needs", ["a keyword", "all of it", "a word", "a moment", "more requests"])
def test_nothing_private_appears_in_the_output(upstream, sqlite_db, api, needs):
    secrets = Secrets(f"{api} {needs}")
    asked = agents_request(api, secrets)
    size, word = len(re.findall(r"\w+", json.dumps(asked, ensure_ascii=False))), secrets.planted[0]

    def fault(_path, body):
        text = json.dumps(body, ensure_ascii=False)
        comes = {"all of it": len(re.findall(r"\w+", text)) >= size - 3, "a word": word in text}
        return f"Cannot take this: '{text}'" if comes.get(needs, '"pattern"' in text) else None

    headers = [("anthropic-version", "2023-06-01"), ("x-team", secrets.name())]
    recorded(
        upstream,
        sqlite_db,
        server(fault),
        asked,
        PATHS[api],
        request_headers=headers,
        query=f"team={secrets.name()}",
    )
    upstream.script = server(lambda *_: None) if needs == "a moment" else upstream.script
    ran = cli(
        "repro",
        "last",
        "--db",
        sqlite_db,
        "--format",
        "json",
        "--budget",
        3 if needs == "more requests" else 70,
    )
    found = json.loads(ran.out)
    shown = (json.dumps(found, ensure_ascii=False) + ran.err).replace(upstream.url, "")
    assert [one for one in secrets.planted if one in shown] == []
    assert found["reproduced"] == (needs not in ("a word", "a moment"))
    assert bool(found["withheld"]) == ("is withheld" in found["markdown"]) == (needs == "a word")
    assert ("stopped early" in found["markdown"]) == (needs == "more requests")


def test_a_gateways_path_a_models_folder_and_initials_are_private_too(upstream, sqlite_db):
    asked = request(user("Ask J.R.R. at 1.0.9.1"), model="/home/skipper/small.gguf")
    recorded(upstream, sqlite_db, server(lambda *_: "No."), asked, "/harbour/v1/chat/completions")
    shown = cli("repro", "last", "--db", sqlite_db, "--format", "json", "--budget", 2).out
    assert [word for word in ("skipper", "harbour", "J.R.R", "1.0.9.1") if word in shown] == []
    assert "small.gguf" in shown


def pasted(markdown):
    commands = re.findall(r"```sh\n(.*?)\n```", markdown, re.S)
    ran = (
        subprocess.run(["bash", "-c", one], capture_output=True, text=True, env={"PATH": "/usr/bin:/bin"})
        for one in commands
    )
    return [one.stdout for one in ran]


def large(*messages, more_tools=()):
    system = {"role": "system", "content": "Keep the harbour's books in order. " * 600}
    others = [
        tool(f"chore_{n}", "Do a chore. " * 40, what={"type": "string", "maxLength": 9}) for n in range(12)
    ]
    steps = [
        one for n in range(6) for one in (assistant(None, call(call_id=f"c{n}")), result("up " * 99, f"c{n}"))
    ]
    return request(
        system,
        user("Look at the hosts."),
        *steps,
        *messages,
        tools=[*others, *wire.TOOLS, *more_tools],
        user="skipper",
    )


def test_a_refused_keyword_shrinks_to_itself_and_the_curl_shows_it(upstream, db):
    berth = tool(
        "book_berth",
        "Book a berth",
        ["boat"],
        boat={"type": "string"},
        code={"type": "string", "pattern": "^B"},
    )
    refuses = server(lambda _path, body: "It's no good" if '"pattern"' in json.dumps(body) else None)
    recorded(upstream, db, refuses, large(user("Book one."), more_tools=[berth]))
    found = toolglass.open(db).repro("last")
    assert (found.reproduced, found.path, len(json.dumps(found.request)) < 400) == (True, wire.CHAT, True)
    assert "It's no good" in pasted(found.markdown)[0]
    assert sql(db, "SELECT count(*) AS n FROM v_exchanges WHERE probe = 'repro'") == [
        {"n": len(generations(upstream)) - 1}
    ]
    assert report(db)["groups"][0]["turns"] == 1


def obedient(prompt):
    """It does as the last message says, and needs to be told the number."""
    asked = prompt.rpartition("<user>")[2]
    if told := re.search(r"Call (\w+) with exactly these arguments: (\{.*\})", asked):
        return tagged(told[1], **json.loads(told[2]))
    number = re.search(r"invoice (\d+)", asked)
    return tagged("get_invoice", number=int(number[1])) if number else "Which one?"


def test_a_value_that_a_parser_changes_gets_a_prompt_of_its_own(upstream, sqlite_db):
    asked = large(
        user("Get invoice 9007199254740993."), more_tools=[tool("get_invoice", number={"type": "integer"})]
    )
    recorded(upstream, sqlite_db, Stack("ollama", "rounds", model=obedient, context=10**6), asked)
    ran = cli("repro", "last", "--db", sqlite_db)
    assert (ran.status, "9007199254" in ran.out, "invoice" in ran.out) == (0, False, False)
    written, arrived = re.search(r"was written as (\d{16}), and arrived as (\d{16})", ran.out).groups()
    [reply] = pasted(ran.out)
    assert (f'"token": "{written}"' in reply, arrived in reply) == (True, True)
    for words in (
        "# Ollama: the server changed a call",
        "`Ollama 0.24.0`",
        "digest: `a1`",
        "in 3 of 3 tries",
        "github.com/ollama",
    ):
        assert words in ran.out


def test_a_loss_in_the_prompt_comes_with_the_command_that_prints_the_prompt(upstream, sqlite_db):
    limited = tool("ping", "Check that a host answers", tries={"type": "integer", "maximum": 5})
    recorded(upstream, sqlite_db, Stack("ollama", "strips", model=lambda _: "Up."), request(tools=[limited]))
    found = toolglass.open(sqlite_db).repro("last")
    prompt = pasted(found.markdown)[1]
    assert (found.cause, "maximum" in found.curl, "rendered_template" in prompt, "maximum" in prompt) == (
        "schema_stripped",
        True,
        True,
        False,
    )


def test_with_prompts_keeps_only_the_words_that_the_fault_needs(upstream, sqlite_db):
    refuses = server(lambda _path, body: "No." if "Zanzibar" in json.dumps(body) else None)
    recorded(upstream, sqlite_db, refuses, large(user("Sail from Oban to Zanzibar.")))
    found = cli("repro", "last", "--db", sqlite_db, "--with-prompts", "--format", "json").json()
    assert (found["reproduced"], "Zanzibar" in found["curl"], "Oban" in found["markdown"]) == (
        True,
        True,
        False,
    )


def test_a_fault_that_does_not_come_again_or_no_fault_is_said_so(upstream, sqlite_db):
    failed = recorded(upstream, sqlite_db, server(lambda *_: "No."), request())
    recorded(upstream, sqlite_db, server(lambda *_: None), request())
    ran = cli("repro", failed.id, "--db", sqlite_db)
    assert (ran.status, "did not come again" in ran.out, "curl" in ran.out) == (1, True, False)
    assert "nothing to reproduce" in cli("repro", "last", "--db", sqlite_db).err


def test_a_fix_that_says_to_report_it_gives_the_command(upstream, sqlite_db):
    exchange = recorded(
        upstream,
        sqlite_db,
        Stack("ollama", "mangles", model=lambda _: tagged("ping", host="a")),
        request(temperature=0),
    )
    cli("explain", "last", "--db", sqlite_db)
    assert f"report it. `toolglass repro {exchange.id[-8:]}`" in report(sqlite_db)["summary"]["fix"]


def test_it_steps_back_when_the_smallest_request_works_only_with_the_users_words(upstream, sqlite_db):
    def brittle(prompt):
        return obedient(prompt) if '"integer"' in prompt or "9007199254740993" in prompt else "Which one?"

    asked = request(
        user("Get invoice 9007199254740993."), tools=[tool("get_invoice", number={"type": "integer"})]
    )
    recorded(upstream, sqlite_db, Stack("ollama", "rounds", model=brittle), asked | {"temperature": 0})
    found = toolglass.open(sqlite_db).repro("last")
    assert (found.reproduced, found.withheld, "9007199254" in found.markdown) == (True, 0, False)
