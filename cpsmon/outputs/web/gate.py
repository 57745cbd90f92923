"""Which requests get in, and a count of those that do not.

Invariant: with a token set, every route but the two probes needs it, routes added later included.
"""

import hmac
import threading
from collections.abc import Callable, Iterator
from typing import Literal

from flask import Response, request
from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector

from cpsmon.outputs.pages.render import refusal_page

_PROBES = ("/healthz", "/readyz")
_REFUSAL = b'{"error":"give the token, as a bearer token or as the password of any user"}'


class Gate(Collector):
    def __init__(self, token: str | None, request_bytes: Callable[[], int]) -> None:
        self.request_bytes = request_bytes
        self._token = token
        self._lock = threading.Lock()
        self._refused = {"unauthorized": 0, "too_large": 0}

    @property
    def has_token(self) -> bool:
        return self._token is not None

    @staticmethod
    def user() -> str | None:
        """The name that a browser's user gave with the token."""
        is_basic = request.headers.get("Authorization", "").lower().startswith("basic")
        return request.authorization.username if is_basic and request.authorization else None

    def admit(self) -> Response | None:
        """None, or the answer to a request that may not pass."""
        if self._token is None or request.path in _PROBES:
            return None
        if hmac.compare_digest(_offered_token().encode(), self._token.encode()):
            return None
        self.count("unauthorized")
        # Basic makes a browser ask for it.
        challenges = [("WWW-Authenticate", f'{way} realm="cpsmon"') for way in ("Basic", "Bearer")]
        if "text/html" in request.headers.get("Accept", ""):
            return Response(refusal_page(), 401, challenges, mimetype="text/html")
        return Response(_REFUSAL, 401, challenges, mimetype="application/json")

    def count(self, reason: Literal["unauthorized", "too_large"]) -> None:
        with self._lock:
            self._refused[reason] += 1

    def collect(self) -> Iterator[Metric]:
        family = CounterMetricFamily(
            "cpsmon_http_refused_total", "HTTP requests that were refused.", labels=["reason"]
        )
        for reason, count in self._refused.items():
            family.add_metric([reason], count)
        yield family


def _offered_token() -> str:
    # Werkzeug would read a bearer token that holds "=" as a list of parameters.
    scheme, _, rest = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return rest.strip()
    try:
        return (request.authorization and request.authorization.password) or ""
    except ValueError:  # not ASCII
        return ""
