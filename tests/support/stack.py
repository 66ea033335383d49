"""A small serving stack with a template, a model and a parser, each of which can be given faults."""

import json
import re

from tests.support import wire


def tagged(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def tokens(text):
    return re.findall(r"\w+|\s*[^\w\s]|\s+", text)


def sensible(prompt):
    """Answers `doctor`'s questions, with the tools that it is shown."""
    asked = prompt.rpartition("<user>")[2]
    if "get_weather" in prompt and (cities := re.findall(r"in ([A-Z]\w+)", asked)):
        return "".join(tagged("get_weather", city=city) for city in cities)
    if "set_timer" in prompt and (minutes := re.search(r"\d+", asked)):
        return tagged("set_timer", minutes=int(minutes[0]))
    if "get_invoice" in prompt:
        return tagged("get_invoice", number=int(re.search(r"\d+", asked)[0]))
    return "I am here to help."


def _stripped(schema):
    if not isinstance(schema, dict):
        return schema
    return {key: _stripped(value) for key, value in schema.items() if key not in ("minimum", "maximum")}


class Stack:
    """`flavour` is `ollama`, `llama.cpp`, or None for one that reveals nothing."""

    def __init__(self, flavour="llama.cpp", *faults, model=sensible, context=600):
        self.flavour, self.faults, self.model, self.context = flavour, set(faults), model, context
        self.digest = "a1"
        self.version = "0.24.0" if flavour == "ollama" else "b1-abcdef0"

    def render(self, body):
        tools = [] if "drops_tools" in self.faults else body.get("tools") or []
        parts = [json.dumps(_stripped(tool) if "strips" in self.faults else tool) for tool in tools]
        for message in body["messages"]:
            if message["role"] == "tool" and "drops_results" in self.faults:
                continue
            calls = "".join(json.dumps(call["function"]) for call in message.get("tool_calls") or [])
            parts.append(f"<{message['role']}>{message.get('content') or ''}{calls}")
        if "truncates" in self.faults:
            parts = [part for part in parts if len(tokens(part)) < self.context]
        return "\n".join(parts)

    def _parsed(self, body, text):
        names, choice = (
            [tool["function"]["name"] for tool in body.get("tools") or []],
            body.get("tool_choice"),
        )
        choice = None if "ignores_fields" in self.faults else choice
        found = [json.loads(call) for call in re.findall(r"<tool_call>(.*?)</tool_call>", text)]
        if isinstance(choice, dict) or (choice == "required" and not found):
            found = [{"name": "set_timer", "arguments": {"minutes": 1}}]
        unparsed = "no_parser" in self.faults or ("no_stream_parser" in self.faults and body.get("stream"))
        if choice == "none":
            return wire.assistant("I would rather not.")
        if unparsed or not names or not found:
            return wire.assistant(text)
        if "grammar" in self.faults:
            found = [call if call["name"] in names else call | {"name": names[0]} for call in found]
        if "mangles" in self.faults:
            found = [
                call | {"arguments": {key: [value] for key, value in call["arguments"].items()}}
                for call in found
            ]
        if "swallows" in self.faults:
            found = [call for call in found if call["name"] in names]
        if body.get("parallel_tool_calls") is False and "ignores_fields" not in self.faults:
            found = found[:1]
        return wire.assistant(
            "", *(wire.call(c["name"], json.dumps(c["arguments"]), f"c{n}") for n, c in enumerate(found))
        )

    def _chat(self, peer, body):
        if body["model"] == "missing":
            return peer.reply(wire.error("model 'missing' not found"), 404)
        if body.get("tools") and "no_jinja" in self.faults:
            return peer.reply(wire.error("tools param requires --jinja flag"), 500)
        if body.get("tools") and "gate" in self.faults:
            return peer.reply(wire.error("registry.ollama.ai/library/m:latest does not support tools"), 400)
        if body.get("logprobs") and "no_logprobs" in self.faults:
            return peer.reply(wire.error("logprobs is not supported"), 400)
        prompt = self.render(body)
        if body.get("_debug_render_only") and self.flavour == "ollama":
            return peer.reply({"_debug_info": {"rendered_template": prompt}})
        if len(tokens(prompt)) > self.context:
            return peer.reply(wire.error("request exceeds the available context size"), 400)
        whole = tokens(self.model(prompt))
        written = whole[: body.get("max_tokens")]
        message = self._parsed(body, "".join(written))
        if "parse_error" in self.faults:
            return peer.reply(wire.error("error parsing tool call: raw='…'"), 500)
        finish = "length" if written != whole and "masks_length" not in self.faults else None
        if body.get("stream"):
            return peer.stream(wire.stream(message, finish))
        signed = {"ollama": "fp_ollama", "llama.cpp": self.version}.get(self.flavour)
        usage = None if "no_usage" in self.faults else (len(tokens(prompt)), len(written))
        reply = wire.completion(message, finish, usage, system_fingerprint=signed)
        if "rounds" in self.faults and message.get("tool_calls"):
            made = message["tool_calls"][0]["function"]
            made["arguments"] = re.sub(
                r"\d{16,}", lambda digits: f"{float(digits[0]):.0f}", made["arguments"]
            )
        if (body.get("logprobs") or body.get("n_probs")) and "grammar" not in self.faults:
            reply["choices"][0]["logprobs"] = {"content": [{"token": one, "logprob": 0} for one in written]}
        return peer.reply(reply)

    def _complete(self, peer, body):
        whole, given = tokens(self.model(body["prompt"])), len(tokens(body["prompt"]))
        written = whole[: body.get("n_predict") or body.get("options", {}).get("num_predict")]
        if self.flavour == "ollama":
            last = {"done_reason": "stop" if written == whole else "length", "eval_count": len(written)}
            events = [{"response": one, "done": False} for one in written]
            events.append({"done": True, "prompt_eval_count": given, **last})
            return peer.stream([json.dumps(one).encode() + b"\n" for one in events])
        last = {"stop_type": "eos" if written == whole else "limit", "tokens_predicted": len(written)}
        events = [
            *({"content": one, "stop": False} for one in written),
            {"stop": True, "tokens_evaluated": given, **last},
        ]
        return peer.stream([b"data: %s\n\n" % json.dumps(one).encode() for one in events])

    def __call__(self, peer, seen):
        body = seen.json() if seen.body else {}
        if seen.target == wire.CHAT:
            return self._chat(peer, body)
        if body.get("stream") and seen.target == {"ollama": "/api/generate", "llama.cpp": "/completion"}.get(
            self.flavour
        ):
            return self._complete(peer, body)
        props = {"build_info": self.version, "default_generation_settings": {"n_ctx": self.context}}
        answer = {
            ("ollama", "/api/version"): lambda: {"version": self.version},
            ("ollama", "/api/tags"): lambda: {"models": [{"name": "m:latest", "digest": self.digest}]},
            ("ollama", "/api/ps"): lambda: {"models": [{"name": "m:latest", "context_length": self.context}]},
            ("ollama", "/api/generate"): lambda: {"response": self.model(body["prompt"]), "done": True},
            ("llama.cpp", "/props"): lambda: props,
            ("llama.cpp", "/v1/models"): lambda: {"data": [{"id": "m"}]},
            ("llama.cpp", "/apply-template"): lambda: {"prompt": self.render(body)},
            ("llama.cpp", "/completion"): lambda: {"content": self.model(body["prompt"])},
        }.get((self.flavour, seen.target))
        return peer.reply(answer()) if answer else peer.reply(b"no such page", 404)
