"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_COUNTS = ("revision", "reports", "devices", "repeats", "conflicts", "merged_early")
_BLOB_TABLES = ("tiles", "sums", "device_totals")


def upgrade() -> None:
    op.create_table(
        "streams",
        sa.Column("key", _SERIAL, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("parameters", sa.JSON, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False, server_default="0") for name in _COUNTS),
        sa.Column("first_index", sa.BigInteger),
        sa.Column("last_index", sa.BigInteger),
        sa.Column("places", sa.JSON, nullable=False),
        sa.Column("erasures", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("erased_before", sa.BigInteger, nullable=False, server_default="0"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "inbox",
        sa.Column("id", _SERIAL, primary_key=True),
        sa.Column("stream", sa.BigInteger, nullable=False),
        sa.Column("reports", sa.BigInteger, nullable=False),
        sa.Column("damaged", sa.Boolean, nullable=False),
        sa.Column("blob", sa.LargeBinary, nullable=False),
    )
    op.create_index("inbox_by_stream", "inbox", ["stream", "id", "reports", "damaged"])
    for name in _BLOB_TABLES:
        op.create_table(
            name,
            sa.Column("stream", sa.BigInteger, primary_key=True),
            sa.Column("key", sa.BigInteger, primary_key=True),
            sa.Column("blob", sa.LargeBinary, nullable=False),
        )
    op.create_table(
        "devices",
        sa.Column("stream", sa.BigInteger, primary_key=True),
        sa.Column("name", sa.LargeBinary, primary_key=True),
        sa.Column("number", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("devices_by_number", "devices", ["stream", "number"], unique=True)
    op.create_table(
        "erased_devices",
        sa.Column("stream", sa.BigInteger, primary_key=True),
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "tokens",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("stream", sa.BigInteger),
        sa.Column("device", sa.Text),
        sa.Column("export", sa.Boolean, nullable=False),
        sa.Column("label", sa.Text),
        sa.Column("created", sa.BigInteger, nullable=False),
    )
    op.create_index("tokens_by_stream", "tokens", ["stream", "id"])
    if op.get_bind().dialect.name == "postgresql":
        for name in ("inbox", *_BLOB_TABLES):
            # Reports are noise, so trying to compress them only wastes time.
            op.execute(f"ALTER TABLE {name} ALTER COLUMN blob SET STORAGE EXTERNAL")
