"""The bodies as a channel rewrote them."""

from alembic import op
from sqlalchemy import Column, LargeBinary

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("details", Column("sent_request_body", LargeBinary))
    op.add_column("details", Column("delivered_response_body", LargeBinary))
