"""The user's own tools: an MCP server that has them, and the calls and cases that fit them."""
