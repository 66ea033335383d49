"""How Toolglass's own requests are sent, recorded and counted."""
