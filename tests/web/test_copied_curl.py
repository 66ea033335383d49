"""The command under "Copy as curl" gets the reply that the channel got."""

import html
import re
import subprocess

import httpx
import pytest

import toolglass
from tests.support.apis import EveryApi, post
from tests.support.stack import tagged
from toolglass.channels import BUILT_IN


@pytest.mark.parametrize("flavour", ["ollama", "llama.cpp"])
def test_every_channels_curl_sends_what_the_channel_sent(upstream, sqlite_db, flavour):
    upstream.script = stack = EveryApi(tagged("ping", host="db1"))
    stack.flavour, stack.version = flavour, "0.24.0" if flavour == "ollama" else "b1-abcdef0"
    with toolglass.serve(upstream.url, db=sqlite_db) as proxy:
        for api, channel in (
            (api, channel) for api in ("chat", "responses", "messages") for channel in BUILT_IN
        ):
            upstream.requests.clear()
            post(proxy, api, False, channel)
            detail = proxy.show("last")
            page = httpx.get(f"{proxy.admin_url}/exchanges/{detail.exchange.id}", trust_env=False).text
            command = html.unescape(re.search(r'<pre id="curl"[^>]*>(.*?)</pre>', page, re.S)[1])
            paths = {seen.target for seen in upstream.requests}
            ran = subprocess.run(
                ["bash", "-c", f"{command} --fail"],
                capture_output=True,
                text=True,
                env={"PATH": "/usr/bin:/bin", "API_KEY": "k"},
            )
            sent = next(seen for seen in reversed(upstream.requests) if seen.body == detail.body("sent"))
            assert (ran.returncode, "db1" in ran.stdout, sent.target in paths) == (0, True, True), (
                api,
                channel,
            )
