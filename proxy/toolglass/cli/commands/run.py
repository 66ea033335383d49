from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import toolglass
from toolglass.cli import options
from toolglass.cli.endings import exit_for_bad_cases, sent
from toolglass.cli.options import Format, RuleChoice, TableFormat
from toolglass.cli.progress import TERMINAL
from toolglass.util import defaults


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    """The plan checks the values, and holds the defaults."""
    return typer.Option(*names, metavar=metavar, help=text)


def run(
    suites: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SUITE...",
            help="Suite, task, BFCL or When2Call files; `basics`; the tasks `aggregate`, `chain` and `hops`; "
            "or `paper`, the experiment of Tang and Zheng.",
        ),
    ] = None,
    model: Annotated[list[str] | None, _option("The model to ask. Repeatable.", metavar="NAME")] = None,
    upstream: options.Targets = None,
    channel: Annotated[
        list[str] | None, _option("How tools are offered. Repeatable.  [default: native]", metavar="NAME")
    ] = None,
    plan_file: Annotated[
        Path | None, _option("These options as TOML. Flags win over it.", "--plan", metavar="FILE")
    ] = None,
    name: Annotated[
        str | None, _option("The run's name. Giving it again resumes the run.", "--run", metavar="NAME")
    ] = None,
    answers: options.Answers = None,
    limit: options.Limit = None,
    tag: Annotated[
        list[str] | None, _option("Only cases with this tag. Repeatable.", metavar="NAME=VALUE")
    ] = None,
    repeats: Annotated[
        int | None, _option(f"How often to send each case.  [default: {defaults.REPEATS}]")
    ] = None,
    concurrency: Annotated[
        int | None, _option(f"How many requests at once.  [default: {defaults.CONCURRENCY}]")
    ] = None,
    temperature: Annotated[float | None, _option("[default: the stack's]")] = None,
    max_tokens: Annotated[int | None, _option("[default: the stack's]")] = None,
    seed: Annotated[int | None, _option("For the first repeat; the others count on from it.")] = None,
    stream: Annotated[bool, _option("Ask for streamed replies.", "--stream")] = False,
    warning_prompt: Annotated[
        bool, _option("Tell the model to ignore failed or unrelated history.", "--warning-prompt")
    ] = False,
    core: Annotated[
        list[str] | None,
        _option("Send all cases of this tool, and a sample of the others'. Repeatable.", metavar="TOOL"),
    ] = None,
    edge_sample: Annotated[
        str | None, _option(f"The size of that sample.  [default: {defaults.EDGE_SAMPLE}]", metavar="N|P%")
    ] = None,
    screen: Annotated[str | None, _option("Try every set-up on so many cases first.", metavar="N|P%")] = None,
    keep: Annotated[
        int | None, _option(f"How many set-ups go on from --screen, at least.  [default: {defaults.KEEP}]")
    ] = None,
    tasks: Annotated[
        int | None, _option(f"How many tasks of each kind to generate.  [default: {defaults.TASKS}]")
    ] = None,
    task_seed: Annotated[int | None, _option("Generates the tasks.  [default: --seed, or 0]")] = None,
    max_turns: Annotated[
        int | None, _option(f"A task's turn budget.  [default: {defaults.MAX_TURNS}]")
    ] = None,
    hops: Annotated[
        str | None, _option(f"The hop counts of `hops`.  [default: {defaults.HOPS}]", metavar="LIST")
    ] = None,
    pools: Annotated[
        str | None,
        _option(f"Its tools: `few`, or 8 to 100 narrow ones.  [default: {defaults.POOLS}]", metavar="LIST"),
    ] = None,
    tools: options.Tools = None,
    mcp: options.Mcp = None,
    allow: Annotated[
        list[str] | None,
        _option("Run this tool too, though it is not marked read-only. Repeatable.", metavar="TOOL"),
    ] = None,
    call_timeout: Annotated[
        float | None,
        _option(f"For each call on the server.  [default: {defaults.CALL_TIMEOUT_S}]", metavar="SECONDS"),
    ] = None,
    max_result_chars: Annotated[
        int | None, _option(f"Cut a longer result to this.  [default: {defaults.LONGEST_RESULT}]")
    ] = None,
    inject_errors: Annotated[
        str | None, _option("Answer this share of calls with an error, to measure recovery.", metavar="P%")
    ] = None,
    witness: options.WitnessOption = None,
    dry_run: Annotated[bool, _option("Count the requests, and send none.", "--dry-run")] = False,
    rule: Annotated[
        RuleChoice | None, _option("For the closing report. Scores are stored under every rule.")
    ] = None,
    figure: options.Figure = None,
    db: options.Db = None,
    output: options.TableFormatOption = TableFormat.TABLE,
    config: options.Config = None,
) -> None:
    """Send suites to every combination of model, channel and upstream, record them, and score them.

    An API key is taken from TOOLGLASS_API_KEY, or else OPENAI_API_KEY. With --mcp, tasks run on that server,
    which gets only the calls of tools that it marks read-only, or that --allow names.
    """
    from toolglass.cli.output import print_rows
    from toolglass.cli.views.report import print_report

    def show(result: "toolglass.RunResult") -> None:
        if dry_run:
            print_rows(result.planned[0]._fields, result.planned, Format(output.replace("latex", "table")))
        elif result.report:
            print_report(result.report, output)

    operation = partial(
        toolglass.run,
        *suites or (),
        model=model,
        upstream=upstream,
        channel=channel,
        plan=plan_file,
        run=name,
        answers=answers,
        limit=limit,
        tag=tag,
        repeats=repeats,
        concurrency=concurrency,
        temperature=temperature,
        max_tokens=max_tokens,
        seed=seed,
        stream=stream or None,
        warning_prompt=warning_prompt or None,
        core=core,
        edge_sample=edge_sample,
        screen=screen,
        keep=keep,
        tasks=tasks,
        task_seed=task_seed,
        max_turns=max_turns,
        hops=hops,
        pools=pools,
        tools=tools,
        mcp=mcp,
        allow=allow,
        call_timeout=call_timeout,
        max_result_chars=max_result_chars,
        inject_errors=inject_errors,
        witness=witness,
        dry_run=dry_run,
        rule=rule.value if rule else None,
        figure=figure,
        db=db,
        config=config,
        monitor=TERMINAL,
    )
    result = sent(operation, show, lambda stopped: f"give the same command with --run {stopped.name}")
    if not dry_run:
        exit_for_bad_cases(result.bad_lines)
