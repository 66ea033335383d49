"""Ways of offering tools to a stack."""

CHANNELS = ("native",)
