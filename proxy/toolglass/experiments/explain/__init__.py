"""Asks a stack what the model saw and said in a recorded exchange."""
