"""Settings, where the database and the spool are, and plug-ins."""
