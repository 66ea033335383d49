"""The spool, the recorder and the database. The relay imports only `spool`, which needs no SQL."""
