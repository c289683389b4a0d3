"""Lends each running call a cache and scratch space of its own.

Kernels run without the GIL, and two that wrote one cache would tear its slots. A model has one
large cache in each process, for whichever call finds it free, and a few small ones for calls that
run beside that one. Each is made when first needed, and starts out knowing the vocabulary.
"""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from tokend.engine.cache import build_cache
from tokend.engine.lookup import Lookup
from tokend.engine.models.job import Job
from tokend.engine.pipeline import Workspace
from tokend.native import I64

KEPT_BATCH_BYTES = 2 << 20  # the scratch space of a larger batch goes back to the system

_SMALL_CACHE_PIECES = 1 << 15
_SMALL_CACHES = 15


def build_workspace(pieces: int = 0, *, explain: bool = False) -> Workspace:
    """A workspace with an empty cache for so many pieces."""
    job, statistics = Job(explain=explain), np.zeros(2, np.int64)
    return Workspace(lookup=Lookup(cache=build_cache(pieces), statistics=statistics, job=job))


def emptied(space: Workspace) -> Workspace:
    """The same cache with new scratch space."""
    return Workspace(lookup=Lookup(cache=space.lookup.cache, statistics=space.lookup.statistics))


class Workspaces:
    def __init__(self, pieces: int, seed: Callable[[Workspace, int], None]) -> None:
        """`seed(workspace, n)` puts the n commonest pieces in a new cache."""
        self._pieces, self._seed = pieces, seed
        self.forget()
        _everyone.add(self)

    def forget(self) -> None:
        self.large: list[Workspace] = []  # holds it while it is free
        self._small: list[Workspace] = []
        self._statistics: list[I64] = []
        self._large_unmade = threading.Lock()
        self._small_turns = threading.Semaphore(_SMALL_CACHES)

    @contextmanager
    def lend(self, batch_bytes: int) -> Iterator[Workspace]:
        home, pieces = self.large, self._pieces
        if (space := _take(home)) is None and not self._large_unmade.acquire(blocking=False):
            self._small_turns.acquire()
            home, pieces = self._small, min(pieces, _SMALL_CACHE_PIECES)
            space = _take(home)
        keep_scratch = False
        try:
            space = self._make(pieces) if space is None else space
            yield space
            keep_scratch = batch_bytes <= KEPT_BATCH_BYTES
        finally:
            if space is not None:
                home.append(space if keep_scratch else emptied(space))
            if home is self._small:
                self._small_turns.release()

    def statistics(self) -> tuple[int, int]:
        """How many pieces this process has looked up, and how many of them no cache held."""
        looked_up, missed = sum(self._statistics, np.zeros(2, np.int64)).tolist()
        return looked_up, missed

    def _make(self, pieces: int) -> Workspace:
        space = build_workspace(pieces)
        self._seed(space, pieces)
        space.lookup.statistics[:] = 0
        self._statistics.append(space.lookup.statistics)
        return emptied(space)


def _take(free: list[Workspace]) -> Workspace | None:
    try:
        return free.pop()
    except IndexError:
        return None


# A child must not wait for a workspace that a thread of its parent held, and caches that it shared
# with its parent would be copied piecemeal, losing their large pages.
_everyone: weakref.WeakSet[Workspaces] = weakref.WeakSet()
os.register_at_fork(after_in_child=lambda: [each.forget() for each in _everyone])
