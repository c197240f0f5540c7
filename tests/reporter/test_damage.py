"""A damaged state either raises, or still knows every slot that is spent."""

import random
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from hushwave_client import errors
from hushwave_client.reporter.state import State

TABLES = ["header", "streams", "addresses", "devices", "spent", "tallies", "loose", "sent_files"]
SAMPLE = Path(__file__).parent / "data" / "state-format-2.sqlite3"


def what_it_knows(path, content):
    """All that says which slots are spent, or None if the state is refused."""
    for each in path.parent.iterdir():
        each.unlink()
    path.write_bytes(content)
    try:
        with closing(State(path)) as state:
            query = "SELECT * FROM {}".format
            return state.transact(
                lambda: [state.database.execute(query(each)).fetchall() for each in TABLES]
            )
    except errors.StateError:
        return None


def flipped(content, bit):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    return changed


def test_no_flipped_bit_changes_what_is_spent_unnoticed(state):
    content = SAMPLE.read_bytes()
    whole = what_it_knows(state, content)
    assert all(whole)
    # The start of each page, which says what it holds, and a sample of the other bytes in use.
    chance = random.Random(0)
    places = [page + offset for page in range(0, len(content), 4096) for offset in range(10)]
    places += chance.sample([place for place, byte in enumerate(content) if byte], 300)
    for place in places:
        bit = 8 * place + chance.randrange(8)
        assert what_it_knows(state, flipped(content, bit)) in (None, whole), bit


def test_a_flipped_bit_in_a_devices_name_is_refused(reporter_for, state):
    with reporter_for(device="kitchen") as reporter:
        reporter.record(0.4, index=0)
    content = state.read_bytes()
    # The name is also part of the report's sender, which may linger in free space.
    state.write_bytes(content.replace(b"kitchen", b"kitchel"))
    with pytest.raises(errors.StateError, match="damaged"):
        reporter_for(device="kitchen")


@pytest.mark.parametrize("version", [1, 2])
def test_a_state_cut_short_is_refused_untouched(state, version):
    content = SAMPLE.with_name(f"state-format-{version}.sqlite3").read_bytes()
    for size in (0, 1, 2, 99, 100, 101, *range(2048, len(content), 2048), len(content) - 1):
        assert what_it_knows(state, content[:size]) is None, size
        assert state.read_bytes() == content[:size]


@pytest.mark.parametrize(
    "damage",
    [lambda log: b"", lambda log: log[: len(log) // 2], lambda log: flipped(log, 8 * 100)],
    ids=["emptied", "cut", "flipped"],
)
def test_a_damaged_log_after_a_crash_is_refused(run_program, reporter_for, state, damage):
    run_program("reporter = make(); reporter.record(0.4, index=0); reporter.flush(); os._exit(0)")
    log = Path(f"{state}-wal")
    log.write_bytes(damage(log.read_bytes()))
    with pytest.raises(errors.StateError, match="older than it has been"):
        reporter_for()


def test_an_old_copy_is_refused_until_the_lock_file_is_deleted(reporter_for, state):
    reporter_for().close()
    copy = shutil.copy(state, state.with_name("copy"))
    with reporter_for() as reporter:
        reporter.record(0.4, index=0)
    shutil.copy(copy, state)
    with pytest.raises(errors.StateError, match=f"delete {state}-lock"):
        reporter_for()
    Path(f"{state}-lock").unlink()
    assert reporter_for().spent() == 0


def test_deleting_the_state_starts_a_new_one_whatever_it_leaves(run_program, reporter_for, state):
    run_program("reporter = make(); reporter.record(0.4, index=0); reporter.flush(); os._exit(0)")
    state.unlink()
    assert reporter_for().spent() == 0
