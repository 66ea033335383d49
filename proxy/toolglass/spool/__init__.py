"""The files between a relay and the recorder, and their count of losses. No SQL."""
