"""The `toolglass` command. Heavy modules are imported only when a command runs, so `--help` is instant."""
