"""An MCP server on the official SDK. It writes each call that it runs to a log: `LOG [PORT]`."""

import os
import shlex
import sys
import threading
import time
from pathlib import Path

TIDES = {"Oban": "06:42", "Tromsø": "11:05"}


def command(log):
    return shlex.join([sys.executable, __file__, str(log)])


def serve(log, port=None):
    from mcp.server.mcpserver import Image, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import ToolAnnotations

    if log.with_suffix(".broken").exists():
        sys.exit("the chart table is locked")
    server = MCPServer("harbour", log_level="CRITICAL")
    reading = server.tool(annotations=ToolAnnotations(read_only_hint=True))

    def note(text):
        with log.open("a") as file:
            print(text, file=file)

    @reading
    def tide(harbour: str) -> dict:
        """Get the next high tide at a harbour."""
        note(f"tide {harbour}")
        if harbour not in TIDES:
            raise ToolError(f"no harbour is called {harbour}")
        return {"harbour": harbour, "high": TIDES[harbour]}

    @reading
    def misbehave(how: str):
        """Do what servers do."""
        note(f"misbehave {how}")
        if how == "hang":
            time.sleep(60)
        if how in ("die", "die for good"):
            if how == "die for good":
                log.with_suffix(".broken").touch()
            print("out of ballast", file=sys.stderr, flush=True)
            os._exit(1)
        if how == "die later":
            threading.Timer(0.7, os._exit, [1]).start()
            return "soon"
        if how == "keys":
            return " ".join(name for name in os.environ if name.endswith(("_KEY", "_TOKEN")))
        return Image(data=b"\x89PNG", format="png") if how == "image" else "wave " * 400_000

    @server.tool()
    def scuttle(ship: str) -> str:
        """Sink a ship."""
        note(f"scuttle {ship}")
        return "sunk"

    @server.tool(annotations=ToolAnnotations(read_only_hint=False, destructive_hint=False))
    def moor(ship: str, berth: int = 1) -> str:
        """Moor a ship."""
        note(f"moor {ship}")
        return "moored"

    server.run(**({"transport": "streamable-http", "port": int(port)} if port else {}))


if __name__ == "__main__":
    serve(Path(sys.argv[1]), *sys.argv[2:])
