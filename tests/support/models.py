"""Scripted models. Those that solve tasks use only what a real model would see."""

import json
import re

from tests.support import wire


def serving(models):
    """A script for the upstream, from a function of the request for each model's name."""

    def script(peer, seen):
        if seen.target != wire.CHAT:
            return peer.reply(b"", 404)
        reply = models[seen.json()["model"]](seen.json())
        if "error" in reply:
            return peer.reply(reply, 400)
        if seen.json().get("stream"):
            return peer.stream(wire.stream(reply))
        return peer.reply(wire.completion(reply, usage=(len(seen.body), 20)))

    return script


def calling(name, /, **arguments):
    return wire.assistant(None, wire.call(name, json.dumps(arguments)))


def gated(_request):
    return wire.error("this model does not support tools")


def _results(request):
    return [json.loads(message["content"]) for message in request["messages"] if message["role"] == "tool"]


def _hop(request, slips):
    system, question = (message["content"] for message in request["messages"][:2])
    steps = re.findall(r"the (\w+) (of|that the documents give for)", question)[::-1]
    kind, name = re.search(r"(\w+) ([A-Z]{3}-\d{4})", question).groups()
    if "never call search_documents" in system:
        return wire.assistant("I cannot answer that.")
    results = _results(request)
    if results:  # go on from the last result, whatever led there
        asked = json.loads(request["messages"][-2]["tool_calls"][0]["function"]["arguments"])
        kind, last = steps[len(results) - 1][0], results[-1]
        memos = [memo for memo in last.get("documents", []) if f"{asked['query']} is" in memo]
        name = memos[0].rpartition(" ")[2].rstrip(".") if memos else last.get(kind)
    if not name or len(results) == len(steps):
        return wire.assistant(f"It is {name}.")
    if slips(request):
        return wire.assistant("It is 555-0000.")
    field, source = steps[len(results)]
    if source != "of":
        return calling("search_documents", query=name)
    composable = any(tool["function"]["name"] == "get_record" for tool in request["tools"])
    return calling("get_record" if composable else f"get_{kind}_{field}", id=name)


def solver(request, slips=lambda request: False):
    question, results = request["messages"][1]["content"], _results(request)
    if records := re.findall(r"R-\d+", question):
        if not results:
            return wire.assistant(
                None, *(wire.call("read_record", json.dumps({"id": one}), one) for one in records)
            )
        return calling("submit", **{key: sum(one[key] for one in results) for key in ("units", "cost")})
    if key := re.search(r"K-\d+", question):
        last = results[-1] if results else {"next_key": key[0]}
        return calling("submit", **last) if "code" in last else calling("open_box", key=last["next_key"])
    return _hop(request, slips)


def knowing(cases):
    """Gives the gold of whichever case has this latest request."""

    def latest(messages):
        return next(message["content"] for message in reversed(messages) if message["role"] == "user")

    golds = {latest(case.messages): case.gold.calls for case in cases}

    def model(request):
        calls = [
            wire.call(
                call.name, json.dumps({key: values[0] for key, values in call.allowed.items()}), f"c{n}"
            )
            for n, call in enumerate(golds[latest(request["messages"])])
        ]
        return wire.assistant(None if calls else "In words.", *calls)

    return model
