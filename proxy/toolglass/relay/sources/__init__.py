"""The ways of getting a generation that is read as it comes: plainly, with a tap, or as a completion."""
