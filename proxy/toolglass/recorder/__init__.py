"""The one way into the store: judge, link, redact, write. Live, imported and judged again alike."""
