"""Bring a database up to this release's schema."""

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from hushwave_server.storage.db.database import Database
from hushwave_server.storage.errors import CannotOpen, Damaged, Unavailable

# Stream keys count from 1, so this is no stream's lock.
MIGRATION_LOCK = 0


def migrate(database: Database) -> None:
    """Run the migrations that are due. Raise CannotOpen for a schema this release does not know."""
    config = Config()
    config.set_main_option("script_location", "hushwave_migrations:.")
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    try:
        # Alembic takes no lock of its own, and replicas start together.
        with database.lock(MIGRATION_LOCK), database.write() as connection:
            revision = MigrationContext.configure(connection).get_current_revision()
            if revision is not None and revision not in known:
                raise CannotOpen(
                    f"the database has schema {revision!r}, from a newer release of Hushwave "
                    "or from another program; upgrade Hushwave, or use another database"
                )
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except (Unavailable, Damaged) as error:
        raise CannotOpen(f"cannot open {database.url}: {error}") from None
