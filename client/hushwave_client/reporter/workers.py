"""How the workers of `multiprocessing` end, which is without running `atexit`.

Those of a `ProcessPoolExecutor` run the module's own finalizers. Those of a `Pool` are daemons,
which its `with` block kills at once, so nothing can be left for their end.
"""

import multiprocessing
import threading
from collections.abc import Callable
from multiprocessing.util import Finalize

_watched: object = None


def watch(finish: Callable[[], None]) -> bool:
    """If this is a worker, have it call `finish` as it ends. Says whether it may be killed first.

    Call it at each use. While a spawned worker imports the main module it does not yet look like
    one, and a forked worker forgets the finalizers of its parent.
    """
    global _watched
    process = multiprocessing.current_process()
    if process is not _watched:
        _watched = process
        if multiprocessing.parent_process() is not None:
            Finalize(None, finish, exitpriority=0)
    return process.daemon


def has_other_threads() -> bool:
    """Whether a thread is running that the process will wait for."""
    current = threading.current_thread()
    return any(not each.daemon and each is not current for each in threading.enumerate())
