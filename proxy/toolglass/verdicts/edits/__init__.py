"""Why a tool could not find the text that a call quotes."""
