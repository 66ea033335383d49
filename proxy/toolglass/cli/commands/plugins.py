import toolglass
from toolglass.cli import options
from toolglass.cli.options import Format


def plugins(output: options.FormatOption = Format.TABLE) -> None:
    """List the installed plug-ins, and what each adds."""
    from toolglass.cli.output import print_rows

    rows = [
        [one.name, one.version, one.stacks, one.dialects, one.flags, one.harnesses]
        for one in toolglass.plugins()
    ]
    print_rows(["name", "version", "stacks", "dialects", "flags", "harnesses"], rows, output)
