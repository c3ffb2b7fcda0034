"""The notice board: small values that expire, shared by the fleet.

Nothing on it is the truth. Losing it costs repeated work and nothing else.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol, cast
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from profiles.errors import TransientError

_PREFIX = "profsync:"
_RENEW = """
if redis.call('get', KEYS[1]) ~= ARGV[1] then return 0 end
return redis.call('pexpire', KEYS[1], ARGV[2])
"""


class BrokerUnavailableError(TransientError):
    """Redis did not answer, or refused."""


class Board(Protocol):
    def get(self, key: str) -> str | None: ...

    def put(self, key: str, value: str, seconds: float) -> None: ...

    def put_if_absent(self, key: str, value: str, seconds: float) -> bool: ...

    def renew(self, key: str, value: str, seconds: float) -> bool:
        """Sets the time left, if the key still holds `value`. Zero removes it."""

    def add(self, key: str, amount: int, seconds: float) -> int:
        """Adds to a counter, and returns the sum."""

    def remove(self, key: str) -> bool: ...


class RedisBoard:
    def __init__(self, url: str, timeout_seconds: float = 10) -> None:
        self._address = urlsplit(url).netloc.rpartition("@")[2]
        self._redis = redis.Redis.from_url(
            url,
            decode_responses=True,
            socket_timeout=timeout_seconds,
            socket_connect_timeout=timeout_seconds / 2,
            # Once, to replace a connection that a restart has left dead.
            retry=Retry(NoBackoff(), 1),
        )

    def get(self, key: str) -> str | None:
        with self._explaining_errors():
            return cast(str | None, self._redis.get(_PREFIX + key))

    def put(self, key: str, value: str, seconds: float) -> None:
        with self._explaining_errors():
            self._redis.set(_PREFIX + key, value, px=_milliseconds(seconds))

    def put_if_absent(self, key: str, value: str, seconds: float) -> bool:
        with self._explaining_errors():
            return bool(self._redis.set(_PREFIX + key, value, px=_milliseconds(seconds), nx=True))

    def renew(self, key: str, value: str, seconds: float) -> bool:
        with self._explaining_errors():
            return bool(self._redis.eval(_RENEW, 1, _PREFIX + key, value, int(seconds * 1_000)))

    def add(self, key: str, amount: int, seconds: float) -> int:
        with self._explaining_errors():
            both = self._redis.pipeline()
            both.incrby(_PREFIX + key, amount)
            both.pexpire(_PREFIX + key, _milliseconds(seconds))
            return int(both.execute()[0])

    def remove(self, key: str) -> bool:
        with self._explaining_errors():
            return bool(self._redis.delete(_PREFIX + key))

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except redis.AuthenticationError:
            cause = f"Redis at {self._address} refused the password."
            fix = "Correct it in PROFSYNC_BROKER_URL."
            raise BrokerUnavailableError("broker_unavailable", cause, fix) from None
        except (redis.RedisError, OSError) as error:
            cause = f"Redis at {self._address} cannot be used ({type(error).__name__})."
            fix = "Start it, or correct PROFSYNC_BROKER_URL."
            raise BrokerUnavailableError("broker_unavailable", cause, fix) from None


class MemoryBoard:
    """For the threads of one process."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._notices: dict[str, tuple[str, float]] = {}

    def get(self, key: str) -> str | None:
        with self._lock:
            value, expiry = self._notices.get(key, (None, 0))
            return value if time.monotonic() < expiry else None

    def put(self, key: str, value: str, seconds: float) -> None:
        with self._lock:
            self._notices[key] = (value, time.monotonic() + seconds)

    def put_if_absent(self, key: str, value: str, seconds: float) -> bool:
        return self._put_if(None, key, value, seconds)

    def renew(self, key: str, value: str, seconds: float) -> bool:
        return self._put_if(value, key, value, seconds)

    def add(self, key: str, amount: int, seconds: float) -> int:
        with self._lock:
            total = int(self.get(key) or 0) + amount
            self.put(key, str(total), seconds)
            return total

    def remove(self, key: str) -> bool:
        with self._lock:
            was_there = self.get(key) is not None
            self._notices.pop(key, None)
            return was_there

    def _put_if(self, expected: str | None, key: str, value: str, seconds: float) -> bool:
        with self._lock:
            if matches := self.get(key) == expected:
                self.put(key, value, seconds)
            return matches


def _milliseconds(seconds: float) -> int:
    return max(1, int(seconds * 1_000))
