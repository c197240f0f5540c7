"""The second schema."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("dropped", "device_mark"):
        op.add_column("streams", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "device_marks",
        sa.Column("stream", sa.BigInteger, primary_key=True),
        sa.Column("mark", sa.BigInteger, primary_key=True),
        sqlite_with_rowid=False,
    )
