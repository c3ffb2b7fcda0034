"""Tells glibc how long to hold on to what has been freed. Elsewhere these calls do nothing."""

import gc
import os
import threading

_M_TRIM_THRESHOLD = -1  # These numbers are from malloc.h.
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_SECONDS_UNTIL_A_TRIM = 2

_will_trim = threading.Lock()


def keep_arrow_on_the_heap() -> None:
    """Arrow's own allocator keeps what each thread has freed. This has to precede its import."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def share_one_heap() -> None:
    """glibc gives each thread a heap, and what one has freed is then no use to the others."""
    _call("mallopt", _M_ARENA_MAX, 1)


def reuse_blocks() -> None:
    """Keeps 40 MB of freed blocks until `give_memory_back`, since fresh pages cost CPU."""
    _call("mallopt", _M_MMAP_THRESHOLD, 16 * 2**20)
    _call("mallopt", _M_TRIM_THRESHOLD, 40 * 2**20)


def give_memory_back() -> None:
    """Without this, a process would keep all that its largest read ever took.

    The heap shrinks a moment later, so no answer waits for that, and a next read can reuse it.
    """
    gc.collect(1)  # The oldest objects are those of the caches.
    if _will_trim.acquire(blocking=False):
        timer = threading.Timer(_SECONDS_UNTIL_A_TRIM, _trim)
        timer.daemon = True
        timer.start()


def _trim() -> None:
    _will_trim.release()
    gc.collect()
    _call("malloc_trim", 0)


def _call(name: str, *arguments: int) -> None:
    import ctypes  # Most commands do without it.

    if function := getattr(ctypes.CDLL(None), name, None):
        function(*arguments)
