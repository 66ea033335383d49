"""Finds the folders that ship with the package."""

from pathlib import Path


def shipped(name: str) -> Path:
    """A folder that ships with the package.

    Beside the package in a wheel, and at the repository's root in a checkout.

    `importlib.resources` is of no use here: in an editable install it misses files added since.
    """
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parents[1] / name
