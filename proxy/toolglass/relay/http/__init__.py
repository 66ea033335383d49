"""HTTP itself. All that touches the insides of uvicorn or aiohttp is here."""
