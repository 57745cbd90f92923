"""The worker process: snapshots in on standard input, findings out on standard output."""

import os
import pickle
import signal
import sys
import threading
import traceback
from typing import IO


def main() -> None:
    # The daemon decides when this process ends, also when systemd signals the whole service.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_end_with_the_daemon, args=[int(sys.argv[1])], daemon=True).start()
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not corrupt a reply
    os.nice(5)  # where cores are few, reading rows comes first
    requests = os.fdopen(sys.stdin.fileno(), "rb")

    # This import is slow, so it comes after the lifeline's thread has started.
    from cpsmon.daemon.executors import Executors

    # Child processes let go of the pipes, because the daemon notices this process's death only when
    # no other process holds them open.
    executors = Executors(in_each_process=lambda: _let_go_of(requests, replies))
    pickle.dump("ready", replies)
    replies.flush()
    while requests.peek(1):
        subsystems, dask_scheduler = pickle.load(requests)
        executors.prepare(subsystems)
        try:
            reply: object = executors.analyse(pickle.load(requests), dask_scheduler)
        except Exception:
            reply = traceback.format_exc()
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()
        del reply  # or it would add to the next cycle's peak memory


def _let_go_of(*pipes: IO[bytes]) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for pipe in pipes:
        os.dup2(nothing, pipe.fileno())


def _end_with_the_daemon(lifeline: int) -> None:
    """Kill the process group once the daemon is gone.

    The daemon never writes to `lifeline`, so the read returns only when its end is closed.
    """
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
