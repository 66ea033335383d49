"""The tokens that the witness adds to a session: python tests/bench/witness_tokens.py URL MODEL [TASK]

A counter stands between the proxy and the stack. The stack is left idle after each of 20 turns, so that the
witness asks all that it wants to.
"""

import json
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

import toolglass
from toolglass_adapters.protocols import protocol_for

TURNS = 20
SCHEMA = {"type": "object", "properties": {"host": {"type": "string"}}, "required": ["host"]}
PING = {"name": "ping", "description": "Ping a host"}
RULES = "You look after a network. " + " ".join(f"Host db{n} is in rack {n % 7}." for n in range(40))


def counter(upstream, counts):
    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("content-length") or 0))
            own = {
                name: value for name, value in self.headers.items() if name.startswith(("x-", "content-type"))
            }
            reply = httpx.request(
                self.command, upstream + self.path, content=body, headers=own, timeout=300, trust_env=False
            )
            if (protocol := protocol_for(self.command, self.path)) and b"_debug_render_only" not in body:
                read = protocol.read_reply(reply.content)
                counts.append((read.prompt_tokens or 0, read.completion_tokens or 0))
            elif self.path == "/api/generate":
                counts.append((reply.json().get("prompt_eval_count", 0), reply.json().get("eval_count", 0)))
            self.send_response(reply.status_code)
            self.send_header("content-type", reply.headers.get("content-type", "text/plain"))
            self.send_header("content-length", str(len(reply.content)))
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST = relay  # noqa: N815

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def step(api, host):
    """An earlier call and its result."""
    arguments, result = json.dumps({"host": host}), f"{host} answered in 3 ms."
    if api == "responses":
        call = {"type": "function_call", "call_id": host, "name": "ping", "arguments": arguments}
        return [call, {"type": "function_call_output", "call_id": host, "output": result}]
    if api == "messages":
        return [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": host, "name": "ping", "input": {"host": host}}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": host, "content": result}]},
        ]
    call = {"id": host, "type": "function", "function": {"name": "ping", "arguments": arguments}}
    return [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": host, "content": result},
    ]


def request(api, history):
    if api == "responses":
        tools = [{"type": "function", **PING, "parameters": SCHEMA}]
        return "/v1/responses", {
            "instructions": RULES,
            "input": history,
            "tools": tools,
            "max_output_tokens": 60,
        }
    if api == "messages":
        tools = [{**PING, "input_schema": SCHEMA}]
        return "/v1/messages", {"system": RULES, "messages": history, "tools": tools, "max_tokens": 60}
    tools, counted = (
        [{"type": "function", "function": {**PING, "parameters": SCHEMA}}],
        {"include_usage": True},
    )
    messages = [{"role": "system", "content": RULES}, *history]
    return "/v1/chat/completions", {
        "messages": messages,
        "tools": tools,
        "max_tokens": 60,
        "stream_options": counted,
    }


def session(upstream, model, api, task):
    """The tokens in and out of the harness's own requests, and of all requests, and the turns that failed."""
    counts, own, history = [], [], []
    with (
        tempfile.TemporaryDirectory() as folder,
        toolglass.serve(counter(upstream, counts), db=f"{folder}/t.db", witness=True) as proxy,
        httpx.Client(timeout=300, trust_env=False) as client,
    ):
        for turn in range(TURNS):
            history.append({"role": "user", "content": task.format(f"db{turn}")})
            path, body = request(api, history)
            answer = client.post(
                proxy.url + path, json=body | {"model": model, "stream": True}
            ).raise_for_status()
            reply = protocol_for("POST", path).read_reply(answer.content)
            own.append((reply.prompt_tokens or 0, reply.completion_tokens or 0))
            time.sleep(0.2)
            while client.get(proxy.admin_url + "/api/status").json()["pending"]:
                time.sleep(0.2)
            history += step(api, f"db{turn}")
        failed = sum(finding.turns_lost for finding in proxy.report().findings)
    return own, counts, failed


def main(upstream, model, task="Ping the host {}."):
    for api in ("chat", "responses", "messages"):
        own, every, failed = session(upstream, model, api, task)
        share = sum(map(sum, every)) / sum(map(sum, own)) - 1
        print(f"{api}: {len(every) - TURNS} more requests, {share:.1%} more tokens, {failed} turns failed")


if __name__ == "__main__":
    main(*sys.argv[1:])
