"""What `run` says about its cost, before and after."""

from collections.abc import Sequence

from toolglass.analysis.compare.wording import points, with_interval
from toolglass.cli.options import Format
from toolglass.cli.output import print_rows
from toolglass.cli.progress import note
from toolglass.experiments.run.jobs import Job
from toolglass.experiments.run.matrix import Matrix
from toolglass.util.text import count


def print_counts(matrix: Matrix, output: Format) -> None:
    screening = matrix.screening_jobs
    rows = [
        [
            one.upstream,
            one.model,
            one.channel,
            matrix.requests(jobs),
            matrix.requests([job for job in screening if job.target == one]),
        ]
        for one, jobs in matrix.jobs.items()
    ]
    print_rows(["upstream", "model", "channel", "requests_at_most", "of_them_screening"], rows, output)


def announce(matrix: Matrix, waiting: Sequence[Job]) -> None:
    screening, done = matrix.screening_jobs, len(matrix.planned_jobs) - len(waiting)
    at_most = "at most " * bool(screening or any(job.item.task for job in waiting))
    size = f"{at_most}{count(matrix.requests(waiting), 'request')} for {count(len(matrix.items), 'case')}"
    size += f" on {len(matrix.jobs)} set-ups" * (len(matrix.jobs) > 1)
    size += f", {matrix.requests(screening):,} of them for screening" * bool(screening and not done)
    note(f"Run {matrix.name}: {size}{f'; {done:,} more were answered before' * bool(done)}.")


def tell_saving(matrix: Matrix) -> None:
    for target, rate in matrix.screened.items():
        fate = "dropped, so its rates are of the sample alone" if target in matrix.dropped else "went on"
        note(
            f"Screening: {target} was right in {with_interval(rate)}, and "
            f"{'was ' * (target in matrix.dropped)}{fate}."
        )
    if (saved := matrix.unsampled - len(matrix.planned_jobs)) or matrix.screened:
        share = points(saved / matrix.unsampled)
        note(f"Sampling and screening saved {saved:,} of {count(matrix.unsampled, 'episode')} ({share}%).")
