"""One thin module for each command. Each imports what is heavy only when it runs, so `--help` is instant."""
