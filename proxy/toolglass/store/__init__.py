"""The database: SQL only. It decides no verdict, and no column object leaves it."""
