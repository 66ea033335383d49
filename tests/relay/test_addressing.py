import json

import pytest

from tests.support import wire
from tests.support.apis import post
from tests.support.running import Serve, report, sql
from tests.support.threaded import ThreadedProxy
from tests.support.upstream import Upstream
from tests.support.witnessed import ollama, stored
from toolglass.relay.labels import take_labels


@pytest.mark.parametrize(
    ("path", "rest", "labels"),
    [
        ("/v1/models", "/v1/models", {}),
        ("/run/a%20b/case/c%2F1/v1/x", "/v1/x", {"run": "a b", "case": "c/1"}),
        ("/episode/e/run/r//v1/x", "/v1/x", {"run": "r", "episode": "e"}),
        ("/run/r", "/", {"run": "r"}),
        ("/run/a%E2%80%8D%C2%A0b", "/", {"run": "a\u200d\xa0b"}),
        ("/run", "/run", {}),
        ("/v1/run/r", "/v1/run/r", {}),
    ],
)
def test_labels_come_off_the_front_of_the_path(path, rest, labels):
    found = take_labels(path, [])
    assert (found.path, found.labels, found.problem) == (rest, labels, None)


def test_labels_are_recorded_and_never_go_upstream(proxy, upstream):
    headers = {"X-Toolglass-Case": "c7", "X-Toolglass-Run": "from-header"}
    row = proxy.row(proxy.chat(prefix="/run/from-path/channel/native/episode/e1", headers=headers))
    assert (row["run"], row["case_id"], row["linked_by"], row["path"]) == (
        "from-header",
        "c7",
        "label",
        wire.CHAT,
    )
    assert upstream.requests[0].target == wire.CHAT
    assert not [name for name, _ in upstream.requests[0].headers if "toolglass" in name]


@pytest.mark.parametrize(
    ("prefix", "said"),
    [
        ("/channel/nope", "choose from native"),
        ("/upstream/http%3A%2F%2Fother", "there is no upstream"),
        ("/run/a/run/b", "twice"),
        ("/run/%1b", "printable"),
        ("/run/%ff", "printable"),
        ("/run/" + "x" * 201, "200"),
    ],
)
def test_a_bad_label_is_refused_and_recorded(proxy, upstream, prefix, said):
    response = proxy.chat(prefix=prefix)
    assert (response.status_code, upstream.requests) == (400, [])
    assert said in response.json()["error"]["message"]
    assert proxy.row(response)["outcome"] == "proxy_refused"


def test_upstreams_are_chosen_by_label_then_model(sqlite_db, tmp_path):
    with Upstream() as small, Upstream() as large:
        config = f"""
            version_lookup = false
            upstreams.small = {{ url = "{small.url}/base/v1/", models = ["smol*"] }}
            upstreams.large = {{ url = "{large.url}", models = ["granite", "qwen*"] }}
        """
        with Serve(sqlite_db, tmp_path, config=config) as serve:
            chosen = [
                serve.row(serve.chat(wire.request(model=model), prefix))["upstream"]
                for model, prefix in [
                    ("smollm2", ""),
                    ("qwen3", ""),
                    ("smollm2", "/upstream/large"),
                    ("other", ""),
                ]
            ]
            assert serve.client.get("/v1/models").status_code == 200
        assert chosen == ["small", "large", "large", None]
        assert [seen.target for seen in small.requests] == ["/base" + wire.CHAT, "/base/v1/models"]


def test_credentials_are_relayed_but_reach_no_file(sqlite_db, tmp_path, upstream):
    secrets = ["bearer-0001", "apikey-0002", "cookie-0003", "query-0004", "setcookie-0005", "urlpass-0006"]
    spooled = []

    def script(peer, seen):
        spooled.extend(path.read_bytes() for path in serve.spool.iterdir())
        peer.reply(b"{}", headers=[("Set-Cookie", secrets[4])])

    upstream.script = script
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url.replace("//", f"//me:{secrets[5]}@")) as serve:
        headers = {"Authorization": f"Bearer {secrets[0]}", "X-Api-Key": secrets[1], "Cookie": secrets[2]}
        serve.chat(headers=headers, params={"api_key": secrets[3], "v": "1"})
        serve.chat()
        assert all(
            path.stat().st_mode & 0o077 == 0 for path in [sqlite_db, serve.spool, *serve.spool.iterdir()]
        )
        serve.stop()
    assert upstream.requests[0].target.endswith(f"?api_key={secrets[3]}&v=1")
    assert [seen.values("authorization")[0].split()[0] for seen in upstream.requests] == ["Bearer", "Basic"]
    written = b"".join(spooled + [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()])
    assert b"Is db1 up?" in b"".join(spooled)
    assert [secret for secret in secrets if secret.encode() in written] == []


def test_the_version_is_looked_up_for_the_first_request_only_and_makes_no_row(sqlite_db, tmp_path, upstream):
    gate = wire.recorded("ollama-gate")

    def script(peer, seen):
        peer.reply({"version": "0.24.0"}) if seen.method == "GET" else peer.reply(gate.response_body, 400)

    upstream.script = script
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url, config="") as serve:
        for _ in range(8):
            serve.chat(gate.request_body)
        serve.stop()
    assert [seen.target for seen in upstream.requests if seen.method == "GET"] == [
        *["/api/version"] * 9,  # once for the stack, and then for the replicas that it may have
        "/api/tags",
    ]
    assert sql(sqlite_db, "SELECT count(*) AS n FROM v_exchanges") == [{"n": 8}]
    built = report(sqlite_db)
    assert (built["groups"][0]["episodes"], built["groups"][0]["fidelity"]) == (8, None)
    assert built["findings"][0]["message"] == (
        "smollm2 on Ollama 0.24.0: the server refused all 8 requests because the model's template has no "
        "tool support. The model never ran, so fidelity is undefined, not 0%."
    )


def test_a_websocket_offer_gets_the_426_that_makes_codex_fall_back(proxy, upstream):
    reply = proxy.client.get("/v1/responses", headers={"connection": "Upgrade", "upgrade": "websocket"})
    assert (reply.status_code, upstream.requests) == (426, [])
    assert (proxy.row(reply)["outcome"], proxy.row(reply)["blame"]) == ("passthrough", None)


def test_an_error_of_the_llama_server_inside_ollama_gets_ollamas_fix(upstream):
    inner = {"code": 400, "type": "exceed_context_size_error", "n_prompt_tokens": 7378, "n_ctx": 4096}
    inner["message"] = (
        "request (7378 tokens) exceeds the available context size (4096 tokens), try increasing it"
    )
    failed = {
        "type": "response.failed",
        "response": {"status": "failed", "error": {"message": json.dumps({"error": inner})}},
    }
    pages = ollama(None)
    event = b"event: response.failed\ndata: %s\n\n" % json.dumps(failed).encode()
    upstream.script = lambda peer, seen: peer.stream([event]) if seen.body else pages(peer, seen)
    with ThreadedProxy(upstream.url) as proxy:
        row = stored(proxy, post(proxy, "responses", True)).row
    assert (row["stack"], "OLLAMA_CONTEXT_LENGTH" in row["fix"]) == ("ollama", True)
