"""An example plug-in, with a dialect, a stack, a flag and a harness."""

import toolglass
from toolglass import Blame, Outcome


def read_calls(text):
    """One call to a line, as in `ping host=db1`."""
    for line in text.strip().splitlines():
        name, *pairs = line.split()
        if not all("=" in pair for pair in pairs):
            raise ValueError("an argument has no name")
        yield name, dict(pair.split("=", 1) for pair in pairs)


DIALECT = toolglass.Dialect("acme", "Acme", [toolglass.text_form("@@call", "@@end", read_calls)])


def take_tokens(event):
    return event.pop("acme_tokens", [])


def render(path, body):
    return toolglass.Question("/render", body, lambda answer: toolglass.Prompt(answer["prompt"]))


WITNESS = {
    "version_endpoints": [toolglass.VersionEndpoint("/about", "version")],
    "second_sign": toolglass.Sign("/about", lambda answer: answer.get("product") == "acme"),
    "taps": {"chat": toolglass.Tap({"echo_tokens": True}, take_tokens)},
    "render": render,
}


def recognise(headers, reply):
    return dict(headers).get("x-acme-version")


STACK = toolglass.Stack(
    name="acme-serve",
    title="Acme Serve",
    recognise=recognise,
    signatures=[
        toolglass.Signature(
            "no_tools",
            Outcome.GATED,
            pattern="tool mode is off",
            because="tools are turned off",
            blame=Blame.STACK,
            fix="Start it with `--tools`.",
        )
    ],
    parser_flags="--parser {}",
    parsers={"acme": toolglass.Parser("acme")},
    versions=[toolglass.VersionRange(before="2.0", parsers={"acme": toolglass.Parser("legacy")})],
    **WITNESS,
)


def placeholder_argument(facts, outcome):
    for call in facts.calls:
        for key, value in (call.arguments or {}).items():
            if value == "TODO":
                return f"`{key}` of {call.name} is TODO"
    return None


FLAG = toolglass.Flag(
    name="placeholder_argument",
    meaning="A call has a placeholder for a value.",
    check=placeholder_argument,
    blame=Blame.MODEL,
    finding="a call had a placeholder for a value in {share}",
    fix="Tell the model to ask for the values that it lacks.",
    advice="review",
)


def point(launch):
    return toolglass.Pointing(after=["--endpoint", launch.base_url])


HARNESS = toolglass.Harness(
    name="acme-agent",
    title="Acme Agent",
    user_agent="acme-agent/",
    session_headers=["x-acme-session"],
    side_requests=[toolglass.SideRequest("title", "system", "^Name this chat")],
    settings={"max_tokens": "`--reply-limit`"},
    commands=["acme"],
    point=point,
)

PARTS = [DIALECT, STACK, FLAG, HARNESS]
