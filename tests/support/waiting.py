import socket
import time


def wait_for(condition, what="the condition", timeout=60):
    """The first true result of `condition()`. A refused connection counts as not yet."""
    deadline = time.monotonic() + timeout
    while True:
        asked = time.monotonic()
        try:
            if result := condition():
                return result
        except OSError:
            pass
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        # Asking must not take the cores from what is being waited for.
        time.sleep(min(0.05 + 4 * (time.monotonic() - asked), 1))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for_port(port, what):
    wait_for(lambda: socket.create_connection(("127.0.0.1", port), 1).close() or True, what)
