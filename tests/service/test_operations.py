import json
import os
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import wire
from tests.support.models import calling, gated, serving, solver
from tests.support.running import Serve, eventually, report, rows_for, sql
from tests.support.upstream import Upstream, unused_port
from toolglass.experiments.tasks import Shape, generate
from toolglass.service.metrics import MOST_MODELS, VerdictMetrics

DASHBOARDS = Path(__file__).parents[2] / "dashboards"


def program(name):
    if (found := shutil.which(name)) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on the PATH")
    return found


def samples(text, name):
    return [
        one for family in text_string_to_metric_families(text) for one in family.samples if one.name == name
    ]


def test_the_alert_rules_pass_promtool():
    done = subprocess.run(
        [program("promtool"), "test", "rules", "alerts_test.yml"],
        cwd=DASHBOARDS / "prometheus",
        capture_output=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_real_prometheus_scrapes_fires_an_alert_and_answers_every_panel(upstream, sqlite_db, tmp_path):
    upstream.script = serving(
        {"m": lambda _: calling("ping", host="a"), 'g"\n': gated, "s": lambda _: wire.assistant("")}
    )
    with Serve(
        sqlite_db, tmp_path, "--upstream", upstream.url, config='version_lookup = false\nadmin_token = "t"'
    ) as serve:
        shipped, address = (
            (DASHBOARDS / "prometheus/prometheus.yml").read_text(),
            f"127.0.0.1:{unused_port()}",
        )
        here = {
            "15s": "200ms",
            "toolglass:8401": serve.admin.removeprefix("http://"),
            "/run/secrets/": "",
            "alerts.yml": str(DASHBOARDS / "prometheus/alerts.yml"),
        }
        for old, new in here.items():
            shipped = shipped.replace(old, new)
        Path("prometheus.yml").write_text(shipped)
        Path("admin_token").write_text("t")
        command = [
            program("prometheus"),
            "--config.file=prometheus.yml",
            f"--web.listen-address={address}",
            "--storage.tsdb.path=tsdb",
        ]

        def query(expression):
            for model in ("m", 'g"\n', "s"):
                serve.chat(wire.request(model=model))
            try:
                answer = httpx.get(
                    f"http://{address}/api/v1/query", params={"query": expression}, trust_env=False
                )
            except httpx.ConnectError:
                return []
            assert answer.status_code in (200, 503), answer.text
            return answer.is_success and [
                one for one in answer.json()["data"]["result"] if one["value"][1] != "NaN"
            ]

        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as prometheus:
            try:
                [alert] = eventually(lambda: query('ALERTS{alertname="ToolglassGateAppeared"}'), 60)
                assert (alert["metric"]["model"], alert["metric"]["alertstate"]) == ('g"\n', "firing")
                for panel in json.loads((DASHBOARDS / "grafana/toolglass.json").read_text())["panels"]:
                    for target in panel["targets"]:
                        expression = target["expr"].replace("$model", ".*").replace("$__rate_interval", "1m")
                        assert eventually(lambda: query(expression))  # noqa: B023
                assert query("toolglass_records_lost_total")[0]["value"][1] == "0"
            finally:
                prometheus.kill()


def test_names_that_clients_choose_are_capped():
    metrics = VerdictMetrics(["native"])
    junk = [
        wire.exchange(wire.request(model=f"junk{n}"), wire.error("No"), 404, channel=f"c{n}")
        for n in range(80)
    ]
    metrics.add(
        [rows_for(one) for one in (*junk, *(wire.exchange(wire.request(model=f"m{n}")) for n in range(80)))]
    )
    found = samples(metrics.text(), "toolglass_exchanges_total")
    assert {one.labels["model"] for one in found} == {"other", *(f"m{n}" for n in range(MOST_MODELS))}
    assert ({one.labels["channel"] for one in found}, sum(one.value for one in found)) == (
        {"native", "other"},
        160,
    )


def test_spans_join_the_harnesss_trace(upstream, sqlite_db, tmp_path, monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED")
    trace, parent = "ab" * 16, "cd" * 8
    with Upstream() as collector:
        collector.script = lambda peer, seen: peer.reply(b"")
        config = f'version_lookup = false\notlp_endpoint = "{collector.url}"'
        with Serve(sqlite_db, tmp_path, "--upstream", upstream.url, config=config) as serve:
            serve.chat(headers={"traceparent": f"00-{trace}-{parent}-01"})
            assert serve.stop() == 0
    [seen] = collector.requests
    [span] = ExportTraceServiceRequest.FromString(seen.body).resource_spans[0].scope_spans[0].spans
    assert (seen.target, span.name, span.trace_id.hex(), span.parent_span_id.hex()) == (
        "/v1/traces",
        "chat m",
        trace,
        parent,
    )
    assert {one.key: one.value.int_value for one in span.attributes}["gen_ai.usage.input_tokens"] == 300
    assert b"Is db1 up" not in seen.body
    assert b'"db1"' not in seen.body


def test_several_workers_share_the_port_and_finish_what_is_in_flight(upstream, sqlite_db, tmp_path):
    answer, release = upstream.script, threading.Event()
    upstream.script = lambda peer, seen: release.wait(30) and answer(peer, seen)
    with (
        Serve(sqlite_db, tmp_path, "--upstream", upstream.url, "--workers", 2) as serve,
        ThreadPoolExecutor(6) as pool,
    ):
        serve.process.send_signal(signal.SIGSTOP)  # so that only the other can answer
        waiting = [pool.submit(serve.chat) for _ in range(6)]
        eventually(lambda: len(upstream.requests) == 6)
        serve.process.send_signal(signal.SIGCONT)
        eventually(
            lambda: (
                samples(serve.client.get(serve.admin + "/metrics").text, "toolglass_requests_in_flight")[
                    0
                ].value
                == 6
            )
        )
        serve.process.terminate()
        eventually(lambda: "Finishing 6 exchanges" in serve.output)
        release.set()
        assert ([one.result().status_code for one in waiting], serve.process.wait(30)) == ([200] * 6, 0)
    assert len(sql(sqlite_db, "SELECT * FROM v_turns WHERE outcome = 'valid_call'")) == 6


def play(replicas):
    """Unlabelled episodes, interleaved, with each request going to the next replica."""
    tasks, sent = generate("chain", 7, 0, Shape()), 0
    histories = [list(task.case.messages) for task in tasks]
    for _ in range(3):
        for task, messages in zip(tasks, histories, strict=True):
            request = {"model": "m", "messages": messages, "tools": task.case.gold.tools}
            said = replicas[(sent := sent + 1) % len(replicas)].chat(request).json()["choices"][0]["message"]
            called = said["tool_calls"][0]["function"]
            messages += [
                said,
                wire.result(json.dumps(task.runs[called["name"]](json.loads(called["arguments"])))),
            ]
    assert [replica.stop() for replica in replicas] == [0] * len(replicas)


def test_two_replicas_start_at_once_and_report_as_one(upstream, postgres, tmp_path_factory):
    upstream.script = serving({"m": solver})
    shared, alone = postgres.new_database(), postgres.new_database()
    folders = [tmp_path_factory.mktemp("replica") for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        first, second, single = pool.map(
            lambda db, folder: Serve(db, folder, "--upstream", upstream.url), (shared, shared, alone), folders
        )
    with first, second, single:
        play([first, second])
        play([single])
    assert report(shared) == report(alone)
    assert [row["turns"] for row in sql(shared, "SELECT turns FROM v_episodes")] == [3] * 7
