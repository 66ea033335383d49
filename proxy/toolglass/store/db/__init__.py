"""Connections, the schema, migrations, and how rows and bodies are laid out."""
