"""Asks a stack for the model's raw output, takes that out of the reply again, and checks replays. Pure."""
