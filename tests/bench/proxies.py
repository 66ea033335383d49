"""Starts the mock upstream and the proxies under test, on loopback, each with one worker."""

import asyncio
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import load
from processes import cpu_s
from workloads import WORKLOADS, client

HERE = Path(__file__).parent
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    client_max_body_size 0; client_body_buffer_size 1m; keepalive_requests 1000000;
    upstream mock {{ server {upstream}; keepalive 64; keepalive_requests 1000000; }}
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass http://mock; proxy_http_version 1.1; proxy_buffering off;
            proxy_set_header Connection "";
        }}
    }}
}}
"""
LITELLM_OFFLINE = {
    "LITELLM_TELEMETRY_DISABLED": "true",
    **{
        f"LITELLM_LOCAL_{name}": "True"
        for name in (
            "MODEL_COST_MAP",
            "ANTHROPIC_BETA_HEADERS",
            "AUTOROUTER_PRESETS",
            "BLOG_POSTS",
            "POLICY_TEMPLATES",
        )
    },
}


@dataclass
class Proxy:
    name: str
    port: int
    pid: int
    start_s: float
    """From the command to the first relayed reply."""
    db: Path | None = None
    headers: bytes = b""
    admin: str = ""
    clients: dict = field(default_factory=dict)

    def stored(self):
        if self.db is None:
            return 0
        with closing(sqlite3.connect(f"{self.db.as_uri()}?mode=ro", uri=True)) as connection:
            return connection.execute("SELECT coalesce(max(arrival), 0) FROM exchanges").fetchone()[0]

    async def drained(self, total):
        for _ in range(1200):
            if self.db is None or self.stored() >= total:
                return
            await asyncio.sleep(0.1)
        sys.exit(f"only {self.stored()} of {total} exchanges were recorded")

    async def measure(self, name, seconds, clients=None, **options):
        """One round, and its CPU milliseconds a request, until every exchange is in the database."""
        workload = WORKLOADS[name]
        if name not in self.clients:
            self.clients[name] = [client(workload, number) for number in range(workload.clients)]
        rows, before = self.stored(), cpu_s(self.pid)
        result = await load.run(
            self.port, workload, self.clients[name][:clients], seconds, self.headers, **options
        )
        if result.errors:
            sys.exit(f"{len(result.errors)} requests failed on {self.name}: {set(result.errors)}")
        await asyncio.sleep(0.2)  # for work that is put off until after the reply
        await self.drained(rows + result.finished)
        return result, 1e3 * (cpu_s(self.pid) - before) / result.finished


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def program(name):
    folders = [str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(folders)) or sys.exit(f"{name} is not installed")


async def _first_reply(port, process):
    for _ in range(12_000):
        if (await load.run(port, WORKLOADS["s"], [client(WORKLOADS["s"], 0)], 0)).finished:
            return
        if process.poll() is not None:
            break
        await asyncio.sleep(0.01)
    sys.exit(f"{process.args} did not start")


@contextmanager
def running(name, command, port, env=None, **more):
    began = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, env=os.environ | (env or {})
    )
    try:
        asyncio.run(_first_reply(port, process))
        yield Proxy(name, port, process.pid, time.perf_counter() - began, **more)
    finally:
        process.terminate()
        process.wait(60)


def mock_upstream(*flavour):
    port = free_port()
    return running("direct", [sys.executable, HERE / "mock_upstream.py", port, *flavour], port)


def url_of(upstream):
    return f"http://127.0.0.1:{upstream.port}"


@contextmanager
def toolglass(upstream, scratch, db=None):
    port, admin = free_port(), free_port()
    is_new, db = db is None, db or Path(scratch) / f"{port}.db"
    command = [sys.executable, "-m", "toolglass", "serve", "--upstream", url_of(upstream), "--db", db]
    command += ["--port", port, "--admin-port", admin]
    with running("Toolglass", command, port, db=db, admin=f"http://127.0.0.1:{admin}") as proxy:
        asyncio.run(proxy.drained(int(is_new)))
        yield proxy


def nginx(upstream, scratch):
    port, config = free_port(), Path(scratch) / "nginx.conf"
    config.write_text(NGINX.format(upstream=f"127.0.0.1:{upstream.port}", port=port))
    return running("nginx", [program("nginx"), "-p", scratch, "-c", config, "-e", "stderr"], port)


def mitmdump(upstream, scratch):
    port = free_port()
    command = [program("mitmdump"), "-q", "--mode", f"reverse:{url_of(upstream)}"]
    command += ["--listen-host", "127.0.0.1", "-p", port, "-w", Path(scratch) / "flows"]
    for option in ("stream_large_bodies=1", "store_streamed_bodies=true", f"confdir={scratch}/mitm"):
        command += ["--set", option]
    return running("mitmdump", command, port)


def litellm(upstream, scratch, *, rust=False):
    """With no database, so it records nothing."""
    port, config = free_port(), Path(scratch) / "litellm.yaml"
    places = {
        "chat/completions": ("openai", f"{url_of(upstream)}/v1"),
        "messages": ("anthropic", url_of(upstream)),
    }
    models = []
    for name, workload in WORKLOADS.items():
        provider, base = places[workload.api]
        target = {"model": f"{provider}/mock-{name}", "api_base": base, "api_key": "none"}
        models.append({"model_name": f"mock-{name}", "litellm_params": target})
    config.write_text(json.dumps({"model_list": models, "general_settings": {"master_key": "sk-bench-only"}}))
    command = [
        program("litellm"),
        "--config",
        config,
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--num_workers",
        1,
    ]
    env = {**LITELLM_OFFLINE, "LITELLM_LOG": "ERROR", "RUST_LOG": "error"}
    env["LITELLM_RUST_FIRST"] = str(rust).lower()
    return running("LiteLLM Rust" if rust else "LiteLLM", command, port, env)


def answers_in_rust(proxy, workload):
    """LiteLLM's Rust gateway passes what it cannot serve on to Python, and older releases have none."""
    body, _ = next(client(WORKLOADS[workload], 0))
    url = f"http://127.0.0.1:{proxy.port}/v1/{WORKLOADS[workload].api}"
    headers = {"authorization": "Bearer sk-bench-only", "content-type": "application/json"}
    reply = httpx.post(url, content=body, headers=headers, trust_env=False, timeout=60)
    return reply.headers.get("x-litellm-gateway") == "rust"
