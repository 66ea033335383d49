"""What each harness is given, so that it goes through the proxy with its other settings kept."""

import json
from pathlib import PurePath

import pytest

from toolglass_adapters import harnesses
from toolglass_adapters.harnesses.pointing import Launch
from toolglass_adapters.model.turn import Request

PROXY, UPSTREAM = "http://127.0.0.1:5000", "http://127.0.0.1:11434"


def pointed(command, files=None, model=None, **environment):
    harness, place = harnesses.launched_by(command.split())
    texts = {name: one if isinstance(one, str) else json.dumps(one) for name, one in (files or {}).items()}
    launch = Launch(
        PROXY,
        UPSTREAM,
        model,
        command.split()[place + 1 :],
        {"HOME": "/h", **environment},
        PurePath("/h/project"),
        PurePath("/scratch"),
        lambda path: texts.get(str(path), ""),
    )
    return harness.point(launch)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/usr/bin/opencode run", "opencode"),
        ("npx -y @openai/codex@0.177.3 exec", "codex"),
        ("uvx mini-swe-agent==2.4.6", "mini-swe-agent"),
        ("env A=1 qwen", "qwen-code"),
        ("uv tool run aider-chat", "aider"),
        ("python agent.py codex", None),
        ("uv run eval.py --agent codex", None),
        ("env A=1 pytest tests/pi", None),
    ],
)
def test_a_command_is_known_by_its_program(command, name):
    harness, _ = harnesses.launched_by(command.split())
    assert (harness and harness.name) == name


def test_opencode_keeps_its_hosted_providers_and_its_inline_config():
    config = """{ // mine
      "model": "local/m",
      "provider": {"local": {"options": {"baseURL": "http://localhost:11434/v1"}},
                   "hosted": {"options": {"baseURL": "https://example.com/v1"}},},
    }"""
    files = {"/h/.config/opencode/opencode.jsonc": config}
    found = pointed("opencode", files, OPENCODE_CONFIG_CONTENT='{"share": "disabled"}')
    assert json.loads(found.environment["OPENCODE_CONFIG_CONTENT"]) == {
        "share": "disabled",
        "provider": {"local": {"options": {"baseURL": f"{PROXY}/v1"}}},
    }


def test_codex_has_the_provider_of_its_profile_pointed_or_else_gets_one():
    config = (
        'model_provider = "a"\n[profiles.p]\nmodel_provider = "b"\n[model_providers.a]\n[model_providers.b]'
    )
    found = pointed("codex -p p", {"/h/.codex/config.toml": config})
    assert found.after == ["-c", f'model_providers.b.base_url="{PROXY}/v1"']
    assert {'model_provider="toolglass"', 'model="m"'} <= set(pointed("codex", model="m").after)


def test_qwen_codes_own_provider_urls_are_overridden_too():
    listed = [{"id": "m", "baseUrl": f"{UPSTREAM}/v1"}, {"id": "big", "baseUrl": "https://example.com/v1"}]
    found = pointed("qwen", {"/h/.qwen/settings.json": {"modelProviders": {"openai": listed}}})
    urls = [one["baseUrl"] for one in json.loads(found.files["settings.json"])["modelProviders"]["openai"]]
    assert urls == [f"{PROXY}/v1", "https://example.com/v1"]


def test_pi_keeps_the_limits_of_a_model_that_it_lists():
    files = {"/h/.pi/agent/models.json": {"providers": {"l": {"baseUrl": UPSTREAM, "models": [{"id": "m"}]}}}}
    assert pointed("pi", files, model="m").after[-4:] == ["--provider", "l", "--model", "m"]
    assert pointed("pi", files, model="new").after[-4:] == ["--provider", "toolglass", "--model", "new"]


def test_mini_swe_agent_keeps_its_default_config():
    assert pointed("mini").after == ["-c", "mini.yaml", "-c", f"model.model_kwargs.api_base={PROXY}/v1"]
    assert pointed("mini -c own.yaml -m ollama/m").after == ["-c", f"model.model_kwargs.api_base={PROXY}"]


def test_claude_code_keeps_the_settings_that_it_was_given():
    found = pointed("claude --settings s.json", {"/h/project/s.json": {"env": {"A": "1"}, "theme": "dark"}})
    assert json.loads(found.files["settings.json"]) == {
        "env": {"A": "1", "ANTHROPIC_BASE_URL": PROXY},
        "theme": "dark",
    }


def test_qwen_code_keeps_its_system_defaults():
    found = pointed("qwen", QWEN_CODE_SYSTEM_SETTINGS_PATH="/site/settings.json")
    assert found.environment["QWEN_CODE_SYSTEM_DEFAULTS_PATH"] == "/site/system-defaults.json"


@pytest.mark.parametrize(
    ("agent", "name"), [("pi/1.11.0 (linux; node/v22.1.0; x64)", "pi"), ("Cline/3.0.76", "cline")]
)
def test_an_agent_is_known_by_its_user_agent(agent, name):
    assert harnesses.recognise([("user-agent", agent)], Request()).name == name
