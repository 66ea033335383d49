"""Alembic's entry point. `toolglass.store.db.migrate` hands it a connection that holds the write lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
