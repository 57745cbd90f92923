"""Where a cycle's tasks run: in the worker itself, in local processes, or on a Dask cluster.

Invariant: the findings are the same in all three. If the cluster fails, the cycle runs again
locally, so only time is lost.
"""

import multiprocessing
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

from joblib import cpu_count

from cpsmon.engine.cycle.analysis import analyse
from cpsmon.engine.cycle.snapshot import Findings, Snapshot
from cpsmon.engine.cycle.trees import SUBSYSTEMS_A_TASK

_MOST_PROCESSES = 8  # beyond this, the parts that run in the worker itself set the pace
_CLUSTER_PATIENCE = 5.0  # seconds to connect, or to be without a Dask worker


class Executors:
    def __init__(self, in_each_process: Callable[[], None]) -> None:
        self._in_each_process = in_each_process
        self._pool: Executor | None = None

    def prepare(self, subsystems: int) -> None:
        """Start the local processes if a fleet of this size gains from them.

        Call this before the fleet's windows are read, or each forked process would keep a copy.
        """
        processes = min(cpu_count(), _MOST_PROCESSES)  # within the cgroup's quota and affinity
        if self._pool is None and processes > 1 and subsystems > 2 * SUBSYSTEMS_A_TASK:
            context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
            initializer = self._in_each_process if sys.platform == "linux" else None
            self._pool = ProcessPoolExecutor(processes, context, initializer)
            self._pool.submit(int).result()

    def analyse(self, snapshot: Snapshot, dask_scheduler: str | None) -> Findings:
        if dask_scheduler is None:
            return self._locally(snapshot)
        try:
            with _cluster(dask_scheduler) as executor:
                return analyse(snapshot, executor)
        # If the cluster was not the cause, the local run raises the same error.
        except Exception as error:
            problem = str(error).partition("\n")[0][:200] or type(error).__name__
        findings = self._locally(snapshot)
        warning = f"lost the Dask cluster at {dask_scheduler} ({problem}); cycles run locally"
        return replace(findings, warnings=(*findings.warnings, warning))

    def _locally(self, snapshot: Snapshot) -> Findings:
        """A broken pool needs no repair, because the daemon replaces a worker that fails."""
        return analyse(snapshot, self._pool if len(snapshot.windows) > SUBSYSTEMS_A_TASK else None)


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    distributed: Any = import_module("distributed")
    done, deserted = threading.Event(), threading.Event()
    with distributed.Client(address, timeout=_CLUSTER_PATIENCE, set_as_default=False) as client:

        def give_up_without_workers() -> None:
            """Close the client, or Dask would keep its tasks for a worker that may never come."""
            with suppress(Exception):
                while not done.wait(1):
                    client.wait_for_workers(1, timeout=_CLUSTER_PATIENCE)
            if not done.is_set():
                deserted.set()
                client.close()

        if not client.nthreads():
            raise ConnectionError("it has no workers")
        threading.Thread(target=give_up_without_workers, daemon=True).start()
        try:
            yield client.get_executor(pure=False)
        except Exception:
            if deserted.is_set():
                raise ConnectionError("its scheduler or its last worker has gone") from None
            raise
        finally:
            done.set()
