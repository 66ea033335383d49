import pytest

from tests.support import wire
from tests.support.running import Serve, cli, report

TOKEN = {"authorization": "Bearer admin-secret"}


@pytest.fixture(scope="module")
def locked(_shared_upstream, tmp_path_factory):
    folder = tmp_path_factory.mktemp("locked")
    config = (
        'version_lookup = false\nallowed_hosts = ["*.corp.example"]\n[upstreams.own]\nurl = '
        f'"{_shared_upstream.url}"\n'
    )
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (
            ("ADMIN_TOKEN", "admin-secret"),
            ("CLIENT_KEYS", "one-secret, two-secret"),
            ("UPSTREAM_KEY", "up-secret"),
        ):
            patch.setenv(f"TOOLGLASS_{name}", value)
        serve = Serve(folder / "l.db", folder, "--upstream", _shared_upstream.url, config=config)
    with serve:
        yield serve
        assert serve.stop() == 0
    assert not any(b"-secret" in path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1", 200),
        ("[::1]:8400", 200),
        ("llm.corp.example", 200),
        ("rebound.example", 403),
        ("127.0.0.1.example", 403),
    ],
)
def test_both_ports_refuse_a_foreign_host(locked, upstream, host, status):
    assert locked.chat(headers={"host": host, "x-api-key": "one-secret"}).status_code == status
    assert locked.client.get(locked.admin + "/livez", headers={"host": host}).status_code == status
    assert len(upstream.requests) == (status == 200)


def test_a_client_key_is_needed_and_never_goes_upstream(locked, upstream):
    refused = locked.chat(
        wire.request(wire.user("A stranger's words")), headers={"authorization": "Bearer three"}
    )
    assert (refused.status_code, upstream.requests) == (401, [])
    assert [locked.row(refused)[key] for key in ("outcome", "last_message", "body_state")] == [
        "proxy_refused",
        None,
        "none",
    ]
    assert "client keys" in locked.row(refused)["reason"]
    locked.chat(headers={"authorization": "Bearer two-secret"})
    locked.chat(prefix="/upstream/own", headers={"authorization": "Bearer one-secret"})
    locked.chat(
        prefix="/upstream/own", headers={"x-toolglass-key": "one-secret", "authorization": "Bearer mine"}
    )
    assert [seen.values("authorization") for seen in upstream.requests] == [
        ["Bearer up-secret"],
        [],
        ["Bearer mine"],
    ]
    assert not any("x-toolglass" in name for seen in upstream.requests for name, _ in seen.headers)


def test_all_but_health_needs_the_admin_token(locked):
    assert [locked.health(path) for path in ("/livez", "/healthz")] == [200, 200]
    for path in ("/", "/api/report", "/metrics", "/openapi.json", "/static/toolglass.css"):
        given = (
            {},
            {"authorization": "Bearer one-secret"},
            {"cookie": "toolglass_session=99999999999.00"},
            TOKEN,
        )
        assert [locked.client.get(locked.admin + path, headers=one).status_code for one in given] == [
            401,
            401,
            401,
            200,
        ]
    login = locked.client.post(
        locked.admin + "/login", data={"token": "admin-secret", "next": "//elsewhere.example/\\"}
    )
    locked.client.cookies.clear()
    assert login.headers["location"] == "/elsewhere.example/%5C"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"sec-fetch-site": "same-origin"}, 200),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_cross_site_writes_are_refused(locked, headers, status):
    assert (
        locked.client.post(locked.admin + "/api/eval", json={"turns": 1}, headers=TOKEN | headers).status_code
        == status
    )


def test_a_named_key_is_recorded_by_its_name(upstream, sqlite_db, tmp_path):
    config = 'version_lookup = false\n[client_keys]\nci = "one-secret"\nlaptop = "two-secret"\n'
    with Serve(sqlite_db, tmp_path, "--upstream", upstream.url, config=config) as serve:
        for key in ("one", "two", "two"):
            assert serve.chat(headers={"authorization": f"Bearer {key}-secret"}).status_code == 200
        assert serve.stop() == 0
    assert {one["client"]: one["turns"] for one in report(sqlite_db, "--by", "client")["groups"]} == {
        "ci": 1,
        "laptop": 2,
    }
    assert "-secret" not in cli("export", "--db", sqlite_db, "--client", "ci").out
