"""Lists the commands in `--help` by who needs them. Typer has groups only in its boxed layout."""

from typing import Any

from typer.core import TyperGroup

GROUPS = {
    "Get a coding agent working": {
        "wrap": "Run an agent through Toolglass, and say what went wrong.",
        "doctor": "Check that a server and model can call tools.",
        "report": "Say whether tool calling works, and whose fault it is if not.",
        "show": "Show one request, its reply and the verdict.",
        "explain": "Find the cause of a failure, and test a fix.",
        "repro": "Write a bug report that holds none of your text.",
        "demo": "See a report with no model at hand.",
    },
    "Audit a deployment": {
        "serve": "Run the proxy and its dashboard.",
        "tail": "Print requests as they are recorded.",
        "db": "Upgrade, prune or copy the database.",
        "plugins": "List the installed plug-ins.",
    },
    "Analyse the record": {
        "sql": "Run a read-only SQL query.",
        "import": "Add captures, HAR files or other tools' logs.",
        "export": "Write the record as captures, CSV or Parquet.",
        "label": "Attach right answers or rewards to recorded traffic.",
    },
    "Evaluate models": {
        "run": "Send test suites to models, and score them.",
        "replay": "Send recorded requests to another model or server.",
        "compare": "Say whether one set-up is better than another.",
        "check": "Pass or fail a CI job on a rate.",
    },
    "Make suites and train": {
        "generate": "Write a test suite, also for your own tools.",
        "pollute": "Add misleading history to a suite.",
        "split": "Split a suite into train, validation and test.",
        "train": "Train a model to see past misleading history.",
    },
}


class GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, commands in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), words) for name, words in commands.items()])
