"""Sums by time, packed tiles with patches, labels, and marks for changes to the devices.

This changes the tables alone, in one short transaction. `storage.maintenance.upgrade` then moves
the reports out of `old_tiles`, which may take long, and drops that table.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


_BLOB_TABLES = ("tiles", "patches", "sums", "slot_totals", "device_totals", "segment_sums")


def upgrade() -> None:
    is_postgres = op.get_bind().dialect.name == "postgresql"
    # A replica of the first release that is still running needs this column for every question and
    # fold. So it stops, and cannot harm the new format. The batches that it accepts are still read.
    op.execute("ALTER TABLE streams RENAME COLUMN merged_early TO folded_early")
    op.execute("UPDATE streams SET reports = 0, devices = 0, revision = revision + 1")
    op.rename_table("tiles", "old_tiles")
    if is_postgres:
        op.execute("ALTER INDEX tiles_pkey RENAME TO old_tiles_pkey")
    op.drop_table("sums")
    op.drop_table("device_totals")
    for name in _BLOB_TABLES:
        op.create_table(
            name,
            sa.Column("stream", sa.BigInteger, primary_key=True),
            sa.Column("key", sa.BigInteger, primary_key=True),
            sa.Column("blob", sa.LargeBinary, nullable=False),
        )
        if is_postgres:
            # They are packed already, so trying to compress them only wastes time.
            op.execute(f"ALTER TABLE {name} ALTER COLUMN blob SET STORAGE EXTERNAL")
    op.create_table(
        "labels",
        sa.Column("stream", sa.BigInteger, primary_key=True),
        sa.Column("device", sa.LargeBinary, primary_key=True),
        sa.Column("label", sa.Text, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("labels_by_value", "labels", ["stream", "label", "value", "device"])
    for name in ("dropped", "device_mark"):
        op.add_column("streams", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "device_marks",
        sa.Column("stream", sa.BigInteger, primary_key=True),
        sa.Column("mark", sa.BigInteger, primary_key=True),
        sqlite_with_rowid=False,
    )
