"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from toolglass.errors import MissingExtraError


@contextmanager
def needing_extra(extra: str, feature: str, package: str) -> Iterator[None]:
    """Turns a failed import inside it into an error that says what to install."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"{feature} needs {package}: install Toolglass with its `{extra}` extra, toolglass[{extra}], "
            f"as by `pip install '.[{extra}]'` in its clone"
        ) from error
