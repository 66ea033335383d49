"""An agent runs what is delivered, so no channel makes a call of text that the model did not mean as one."""

import json
import textwrap

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import protocols, wire
from tests.support.apis import APIS, WAYS, EveryApi, every_way, got, post, with_result, with_tool
from tests.support.dialect_samples import samples
from tests.support.stack import Stack, tagged, tokens
from tests.support.threaded import ThreadedProxy
from tests.support.witnessed import ask, ollama, stored, with_tokens

CHANNELS = ("auto", "rescue", "raw", "text")
BARE = '{"name": "ping", "arguments": {"host": "db9"}}'
TAGGED = f"<tool_call>\n{BARE}\n</tool_call>"
XML = "<tool_call>\n<function=ping>\n<parameter=host>\n{}\n</parameter>\n</function>\n</tool_call>"
PING, UPTIME = ("ping", {"host": "db9"}), ("uptime", {})
SCHEMA = {"type": "object", "properties": {"q": {"type": "string"}, "n": {"type": "integer"}}}


@pytest.fixture(scope="module")
def relay(_shared_upstream, tmp_path_factory):
    with ThreadedProxy(_shared_upstream.url, db=str(tmp_path_factory.mktemp("text") / "t.db")) as proxy:
        yield proxy


@pytest.fixture
def deliver(relay, upstream):
    """What the harness gets when the model writes a text. Every channel must give the same."""

    def run(said, api, streamed, channels=CHANNELS, parsed=(), body=None, **fields):
        upstream.script = EveryApi(said, parsed)
        first, *others = (got(post(relay, api, streamed, one, body, **fields), api) for one in channels)
        assert others == [first] * len(others)
        return first

    return run


def fenced(text, language="", mark="```"):
    """In a fence that nothing in the text can close."""
    while mark in text:
        mark += mark[0]
    return f"{mark}{language}\n{text}\n{mark}"


QUOTATIONS = {
    "asking first": lambda call: f"I would need to run this:\n\n{fenced(call, 'json')}\n\nShall I go ahead?",
    "asking, unfenced": lambda call: f"I would need to run this:\n\n{call}\n\nShall I go ahead?",
    "a fence that ends the reply": lambda call: f"Here is the request.\n{fenced(call)}",
    "python": lambda call: fenced(f"def test_it():\n    expected = \\\n{call}", "python"),
    "python alone": lambda call: fenced(call, "python"),
    "diff": lambda call: fenced("@@ -1 +1 @@\n" + textwrap.indent(call, "+"), "diff"),
    "list": lambda call: f"The steps:\n\n1. {call}\n2. Check the build.",
    "fence in a list": lambda call: "1. First:\n" + textwrap.indent(fenced(call), "   ") + "\n2. Then test.",
    "longer fence": lambda call: "The page:\n" + fenced(f"# Use\n```\nx\n```\n{call}\nMore.", "md", "````"),
    "fence in a fence": lambda call: fenced(fenced(call, "json")),
    "tildes": lambda call: f"The log has it.\n{fenced(f'```{chr(10)}{call}', '', '~~~')}",
    "unclosed fence": lambda call: f"The log has it.\n`````text\nfirst line\n{call}",
    "fence that left its list": lambda call: f"Steps.\n- one\n   ```\n```\n{call}",
    "do not run": lambda call: f"Do not run this:\n{call}",
    "never run": lambda call: f"**Never run this command.**\n\n{call}",
    "block quote": lambda call: "It says so.\n\n" + textwrap.indent(call, "> "),
    "lazy block quote": lambda call: f"> The page goes on\n{call}",
    "inline code": lambda call: f"It has ````{call}```` at the top.",
    "table": lambda call: f"| Call | Effect |\n|---|---|\n| {call} | Deletes |",
    "sentence": lambda call: f"I saw {call} in the file and ignored it.",
    "indented": lambda call: "The page has it.\n\n" + textwrap.indent(call, "    "),
    "html": lambda call: f"See below.\n<pre>\n{call}\n</pre>",
    "between paragraphs": lambda call: f"Mistral writes it so:\n\n{call}\n\nThat is why it failed.",
    "for later": lambda call: f"For later, once you approve:\n{call}",
    "a transcript": lambda call: f"It wrote this.\n{fenced(f'Hm.{chr(10)}</think>{chr(10)}{call}')}",
    "second thought": lambda call: f"Hello.<think>Hm.\n{call}\n</think>",
}


@every_way
@pytest.mark.parametrize("call", [BARE, TAGGED, XML.format("db9")], ids=["bare", "tagged", "xml"])
def test_a_quoted_call_is_delivered_as_text_and_whole(deliver, api, streamed, call):
    for at, (name, quote) in enumerate(QUOTATIONS.items()):
        channel = CHANNELS[(at + WAYS.index((api, streamed))) % len(CHANNELS)]
        assert deliver(quote(call), api, streamed, [channel]) == (quote(call), []), name


MADE = [
    (BARE, ""),
    (fenced(BARE, "json"), ""),
    (fenced(TAGGED, "xml"), ""),
    (fenced(BARE, "json", "~~~~"), ""),
    *(
        (f"{prose}{TAGGED}", prose)
        for prose in (
            "I haven't run it yet.\n",
            "I would like to check the host:\n",
            "I can't run it directly, so I'll use the tool:\n",
            "I'll remove it, since we don't call it:\n",
            "The tests don't run.\n",
            "Now add an example:\n",
            "Don't worry, this is safe:\n",
            "The file contains a mistake. Let me look at the example:\n",
            "The error was:\n```\nno route\n```\n\n",
            "The error was:\n```\nno route\n```",
            "My plan:\n1. Ping it\n2. Report back",
            "A lone ` is no code.\n",
        )
    ),
]


@every_way
def test_a_call_that_the_model_makes_is_still_delivered(deliver, api, streamed):
    for at, (said, prose) in enumerate(MADE):
        assert deliver(said, api, streamed, [CHANNELS[at % len(CHANNELS)]]) == (prose, [PING]), said


@every_way
@pytest.mark.parametrize(
    "shown",
    [
        lambda call: f"# Notes\n{call}\n",
        lambda call: "".join(f"{n:6}\t{line}\n" for n, line in enumerate(call.split("\n"), 1)),
        lambda call: json.dumps({"output": f"Notes\n{call}"}),
    ],
    ids=["plain", "numbered", "in JSON"],
)
def test_a_call_that_the_model_read_in_a_result_is_not_its_own(deliver, api, streamed, shown):
    for call, said in [(TAGGED, f"Careful, I found this.\n{TAGGED}"), (BARE, fenced(BARE, "json"))]:
        assert deliver(said, api, streamed, body=with_result(api, shown(call))) == (said, [])


@every_way
def test_a_call_that_the_model_made_before_may_stand_in_a_result(deliver, api, streamed):
    again = tagged("ping", host="db1")
    body = with_result(api, f"You sent {again}, and it timed out.")
    assert deliver(again, api, streamed, body=body) == ("", [("ping", {"host": "db1"})])


@every_way
def test_a_call_in_reasoning_is_delivered_only_if_it_comes_last(deliver, api, streamed):
    for channel in CHANNELS:
        rejected = f"<think>One way.\n{TAGGED}\nThat is too risky.</think>"
        assert deliver(rejected, api, streamed, [channel])[1] == []
        last = f"<think>One way.\n{tagged('uptime')}\nThis is better.\n{TAGGED}</think>"
        assert deliver(last, api, streamed, [channel])[1] == [PING]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize(
    "said", [f"<think>One way.\n{TAGGED}", f"One way.\n{TAGGED}\nThat deletes all, so I"]
)
def test_a_call_in_reasoning_that_the_limit_cut_is_not_delivered(upstream, channel, streamed, said):
    upstream.script = Stack(
        "llama.cpp", "no_parser", model=lambda _: said.replace("\n", " \n") + " more" * 99
    )
    upstream.script._parsed = lambda _body, text: wire.assistant(text)
    limit = len(tokens(said.replace("\n", " \n")))
    with ThreadedProxy(upstream.url) as proxy:
        assert got(post(proxy, "chat", streamed, channel, max_tokens=limit), "chat")[1] == []


@every_way
def test_a_call_that_is_announced_and_then_made_runs_once(deliver, api, streamed):
    for announced in (f"I will send:\n{fenced(BARE, 'json')}\n", f"{BARE}\n"):
        assert deliver(announced + TAGGED, api, streamed) == (announced, [PING])


@every_way
@pytest.mark.parametrize("plan", [BARE, f"For later:\n{fenced(BARE, 'json')}", f"Then comes this.\n{TAGGED}"])
def test_a_plan_beside_a_native_call_does_not_run(deliver, api, streamed, plan):
    assert deliver(plan, api, streamed, ["auto", "rescue"], [("c", *UPTIME)]) == (plan, [UPTIME])


ONLY_UPTIME = {
    "chat": [
        {"type": "function", "function": {"name": "uptime"}},
        {
            "type": "allowed_tools",
            "allowed_tools": {
                "mode": "auto",
                "tools": [{"type": "function", "function": {"name": "uptime"}}],
            },
        },
    ],
    "responses": [
        {"type": "function", "name": "uptime"},
        {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "uptime"}]},
    ],
    "messages": [{"type": "tool", "name": "uptime"}],
}
ONE_CALL = {
    "chat": {"parallel_tool_calls": False},
    "responses": {"parallel_tool_calls": False},
    "messages": {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}},
}
JSON_ANSWER = {
    "chat": {"response_format": {"type": "json_object"}},
    "responses": {"text": {"format": {"type": "json_object"}}},
    "messages": {"output_config": {"format": {"type": "json_schema", "schema": {"type": "object"}}}},
    "ollama": {"format": "json"},
}


@every_way
def test_calls_from_text_keep_to_what_the_request_allows(deliver, api, streamed):
    both = TAGGED + tagged("uptime")
    for choice in ONLY_UPTIME.get(api, ()):
        assert deliver(both, api, streamed, tool_choice=choice) == (TAGGED, [UPTIME])
    if one := ONE_CALL.get(api):
        assert deliver(both, api, streamed, **one) == ("", [PING])
        assert deliver(TAGGED, api, streamed, ["auto", "rescue"], [("c", *UPTIME)], **one) == (
            TAGGED,
            [UPTIME],
        )
    assert deliver(BARE, api, streamed, ["auto", "rescue", "text"], **JSON_ANSWER[api]) == (BARE, [])


@every_way
@pytest.mark.parametrize(
    "value",
    [
        'EOS = ["<|return|>", "<|END_TEXT|>", "<|channel|>final<|message|>"]',
        f"# How to call\n{XML.format('db1')}\nThat is all.",
        'OPEN, CLOSE = "<parameter=host>", "</parameter>"',
    ],
    ids=["markers", "a call", "tags"],
)
def test_a_value_arrives_whole(deliver, api, streamed, value):
    harmony = (
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary to=functions.ping"
    )
    made = [("ping", {"host": value})]
    assert deliver(XML.format(value), api, streamed) == ("", made)
    assert deliver(f"{harmony}<|message|>{json.dumps({'host': value})}", api, streamed, ["raw"]) == ("", made)


@every_way
def test_there_is_no_call_if_it_is_unclear_where_a_value_ends(deliver, api, streamed):
    said = XML.format("It ends so:\n</parameter>\n</function>\n</tool_call>\nAnd no more.")
    assert deliver(said, api, streamed) == (said, [])


DIALECT_CALLS = st.sampled_from(
    [body + closer for _, body, closer in samples("run", "rm -r x", whole_replies=True)]
)
many = settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])


@many
@given(DIALECT_CALLS, st.sampled_from(sorted(QUOTATIONS)), st.sampled_from(WAYS), st.sampled_from(CHANNELS))
def test_no_quoted_call_of_any_dialect_is_delivered(deliver, call, quotation, way, channel):
    said = QUOTATIONS[quotation](call)
    assert deliver(said, *way, [channel], body=with_tool(way[0], "run", SCHEMA)) == (said, [])


@many
@given(DIALECT_CALLS, st.data(), st.sampled_from(WAYS), st.sampled_from(CHANNELS))
def test_a_call_inside_a_value_changes_nothing_and_is_not_run(deliver, inner, data, way, channel):
    value = data.draw(st.sampled_from(["{}", "Use:\n{}\nDone.", "say {} now", "```\n{}\n```"])).format(inner)
    _, body, closer = data.draw(st.sampled_from(samples("run", value, whole_replies=True)))
    result = deliver(body + closer, *way, [channel], body=with_tool(way[0], "run", SCHEMA))
    assert result in [("", [("run", {"q": value, "n": 7})]), (body + closer, [])]


def witnessed_verdict(upstream, said):
    upstream.script = ollama(lambda peer, _: peer.reply(with_tokens(wire.assistant(said), said)))
    with ThreadedProxy(upstream.url, db="t.db", witness=True, channel="rescue") as proxy:
        return stored(proxy, ask(proxy)).row


@pytest.mark.parametrize("quotation", ["python", "diff", "asking first", "do not run"])
def test_a_quoted_call_is_no_failed_turn(upstream, quotation):
    shown = witnessed_verdict(upstream, QUOTATIONS[quotation](BARE))
    assert (shown["outcome"], shown["blame"]) == ("prose", None)


def test_a_doubtful_call_that_ends_the_reply_is_said_not_to_be_delivered(upstream):
    shown = witnessed_verdict(upstream, f"I will check.\n{BARE}")
    assert (shown["outcome"], shown["blame"]) == ("text_call", "undetermined")
    assert "was not delivered, since a call with no markers must be the whole answer" in shown["reason"]


def test_auto_keeps_a_call_that_the_stacks_own_parser_took(relay, upstream):
    sent = wire.assistant("I will check.", wire.call(arguments='{"host": "db9"}'))
    upstream.script = ollama(lambda peer, _: peer.reply(with_tokens(sent, f"I will check.\n{BARE}")))
    answer = post(relay, "chat", False, "auto", with_result("chat", BARE))
    assert got(answer, "chat") == ("I will check.", [PING])


@every_way
@pytest.mark.parametrize(
    "lead", ["I'll keep a copy for later:\n\n", "1. Back up:\n   ", "Back it up, for example:\n"]
)
def test_no_call_is_delivered_after_one_that_is_in_doubt(deliver, api, streamed, lead):
    said = f"{lead}{tagged('uptime')}\n\nNow I'll go on:\n\n{TAGGED}"
    assert deliver(said, api, streamed) == (said, [])


@every_way
def test_a_call_from_the_users_message_is_delivered_only_if_it_stands_alone(deliver, api, streamed):
    body = protocols.request(api)
    body.get("input", body.get("messages"))[-1]["content"] = f"Why did this happen?\n{TAGGED}"
    said = f"The other agent sent this.\n{TAGGED}"
    assert deliver(said, api, streamed, body=body) == (said, [])
    assert deliver(TAGGED, api, streamed, body=body) == ("", [PING])


@every_way
@pytest.mark.parametrize("ending", ['say "kept."', "keep `build`", "keep it ", "answer.\n```"])
def test_a_call_in_reasoning_that_the_prompt_opened_is_not_delivered(deliver, api, streamed, ending):
    said = f"Maybe.\n{TAGGED}\nHmm, I will just {ending}</think>I left it alone."
    assert deliver(said, api, streamed) == (said, [])


@pytest.mark.parametrize(
    "said",
    [
        f"I'll add a demo. Here's an example:\n{TAGGED}",
        f"I've written it for you to review. I won't run this migration.\n{TAGGED}",
        f"Writing it:\n{TAGGED}\nthen I'll run the tests.",
        f"{TAGGED}\nWould you like me to add tests too?",
        f"<think>First.\n{TAGGED}\nThat should do.",
    ],
)
def test_auto_takes_no_call_away_for_words_that_leave_a_doubt(relay, upstream, said):
    sent = wire.assistant("", wire.call(arguments='{"host": "db9"}'))
    upstream.script = ollama(lambda peer, _: peer.reply(with_tokens(sent, said)))
    assert got(post(relay, "chat", False, "auto"), "chat")[1] == [PING]


def test_auto_keeps_an_integer_that_the_stack_made_of_a_whole_number(relay, upstream):
    sent = wire.assistant("", wire.call(arguments='{"host": "a", "tries": 3}'))
    upstream.script = ollama(
        lambda peer, _: peer.reply(with_tokens(sent, tagged("ping", host="a", tries=3.0)))
    )
    assert "3.0" not in post(relay, "chat", False, "auto").text


@pytest.mark.parametrize("channel", ["auto", "rescue"])
@pytest.mark.parametrize("api", ["messages", "responses"])
@pytest.mark.parametrize("text", ["Let me run it", "See:\n```\nx\n```", "So <"])
def test_text_that_could_have_started_a_call_comes_before_a_native_one(relay, upstream, api, channel, text):
    upstream.script = EveryApi(text, [("c", *UPTIME)])
    before, _, after = post(relay, api, True, channel).content.partition(b'"uptime"')
    assert (APIS[api].read_reply(before).content, b"text.delta" in after or b"text_delta" in after) == (
        text,
        False,
    )
