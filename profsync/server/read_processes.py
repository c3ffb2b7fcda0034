"""Runs each read in another process.

There it can be stopped when its time is up, and it takes no turns at the GIL from another
account's read, or from the health check.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio
from anyio import to_process

from profsync.bucket.tokens import Token
from profsync.errors import ProfsyncError, TransientError, UsageError
from profsync.memory import keep_arrow_on_the_heap
from profsync.reads.read import Answer, Value
from profsync.server.limits import Limits
from profsync.server.reading import NARROW_IT, Asked, get_ready, read
from profsync.server.shares import Shares
from profsync.settings import Settings

_KEPT_READY = 2  # so that a light read need not wait for a process beside a heavy one
_READY_AGAIN_SECONDS = 240  # anyio ends a process that has been idle for 300


class ReadProcesses:
    def __init__(self, settings: Settings, limits: Limits) -> None:
        self._settings, self._limits = settings, limits
        self._shares = Shares(limits.read_processes - 1, limits.open_requests)
        self._free = anyio.Semaphore(limits.read_processes)

    async def run(
        self,
        token: Token,
        asked: Asked,
        before_start: Callable[[], Awaitable[None]] = anyio.lowlevel.checkpoint,
    ) -> Answer[Any]:
        limits, has_started = self._limits, False
        with anyio.move_on_after(limits.waiting_seconds) as patience:
            async with self._shares.of(token), self._free:
                await before_start()
                patience.deadline, has_started = anyio.current_time() + limits.read_seconds, True
                return await self._call(read, self._settings, limits, token, asked)
        if has_started:
            raise UsageError(
                "too_much_work",
                f"This read was stopped after {limits.read_seconds} s, the most that one may take.",
                NARROW_IT,
            )
        cause = f"This read waited {limits.waiting_seconds} s behind others."
        raise TransientError("server_busy", cause, "Try again, with fewer at once.", retry_after=5)

    async def get_ready(self) -> None:
        keep_arrow_on_the_heap()  # The processes inherit this.

        async def one() -> None:
            with suppress(ProfsyncError):  # a read will meet it too, and report it
                async with self._free:
                    await self._call(get_ready, self._settings)

        async with anyio.create_task_group() as tasks:
            for _ in range(_KEPT_READY):
                tasks.start_soon(one)

    async def keep_ready(self) -> None:
        while True:
            await anyio.sleep(_READY_AGAIN_SECONDS)
            await self.get_ready()

    async def _call(self, function: Callable[..., Value], *arguments: object) -> Value:
        # `_free` is the limit. With no limiter, anyio would go by the count of cores.
        unlimited = anyio.CapacityLimiter(1)
        try:
            return await to_process.run_sync(
                function, *arguments, cancellable=True, limiter=unlimited
            )
        except anyio.BrokenWorkerProcess:
            cause = "The process that ran this read has ended, perhaps for lack of memory."
            fix = "Try again. If it fails again, narrow it with `target` or `since`."
            raise TransientError("read_failed", cause, fix, retry_after=1) from None
