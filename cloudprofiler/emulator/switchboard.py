"""How faults are switched on and off, and where they get their say in a call."""

import dataclasses
import math
import threading
from collections.abc import Callable
from typing import Generic, Self, TypeVar

from cloudprofiler.emulator.calls import Call
from cloudprofiler.emulator.messages import Reply
from cloudprofiler.emulator.page import Page

CallT = TypeVar("CallT", bound=Call)
CallT_contra = TypeVar("CallT_contra", bound=Call, contravariant=True)

# Sleeps for some seconds. Returns True, early, once the fault is off or the emulator stops.
Wait = Callable[[float], bool]


class Fault(Generic[CallT_contra]):
    """A way to misbehave. Each overrides one of the three steps of a call."""

    def on_call(self, call: CallT_contra, wait: Wait) -> None:
        """Before the answer is worked out: refuse, delay or alter the call."""

    def on_page(self, call: CallT_contra, page: Page) -> Page:
        """Before a list call's page is written."""
        return page

    def on_reply(self, reply: Reply, wait: Wait) -> Reply:
        """As the reply is sent."""
        return reply


class Switch(Generic[CallT]):
    """A fault that has been switched on. As a context manager, it goes off at the end."""

    def __init__(
        self, fault: Fault[CallT], matches: Callable[[CallT], bool], after: int, times: float
    ) -> None:
        self.fault = fault
        self.hits = 0
        self._matches = matches
        self._to_let_pass = after
        self._times = times
        self._lock = threading.Lock()
        self._off = threading.Event()

    @property
    def is_off(self) -> bool:
        return self._off.is_set()

    def off(self) -> None:
        """Also lets go of the calls that this fault is holding up."""
        self._off.set()

    def wait(self, seconds: float) -> bool:
        return self._off.wait(None if seconds == math.inf else seconds)

    def strikes(self, call: CallT) -> bool:
        with self._lock:
            if self.is_off or self.hits >= self._times or not self._matches(call):
                return False
            if self._to_let_pass:
                self._to_let_pass -= 1
                return False
            self.hits += 1
            return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.off()


@dataclasses.dataclass(frozen=True)
class Struck(Generic[CallT]):
    """The faults that strike one call."""

    call: CallT
    switches: list[Switch[CallT]]

    def spoil_page(self, page: Page) -> Page:
        for switch in self.switches:
            page = switch.fault.on_page(self.call, page)
        return page

    def spoil_reply(self, reply: Reply) -> Reply:
        for switch in self.switches:
            reply = switch.fault.on_reply(reply, switch.wait)
        return reply


class Switchboard(Generic[CallT]):
    """The faults of one project, or of STS, or of IAM Credentials."""

    def __init__(self, call_type: type[CallT]) -> None:
        self._call_fields = {field.name for field in dataclasses.fields(call_type)}
        self._switches: list[Switch[CallT]] = []
        self._lock = threading.Lock()

    def add(
        self,
        fault: Fault[CallT],
        *,
        times: int | None = None,
        after: int = 0,
        when: Callable[[CallT], bool] = lambda call: True,
        **where: object,
    ) -> Switch[CallT]:
        """Switches a fault on, for `times` calls or until it is switched off.

        It strikes only calls that satisfy `when` and whose fields equal `where` (such as
        `masked=False` or `page=2`), and lets the first `after` of those pass.
        """
        if not isinstance(fault, Fault):
            raise TypeError(f"{fault!r} is not a fault; are its parentheses missing?")
        if unknown := where.keys() - self._call_fields:
            raise TypeError(f"these calls have no {', '.join(sorted(unknown))}")

        def matches(call: CallT) -> bool:
            return all(getattr(call, name) == where[name] for name in where) and when(call)

        switch = Switch(fault, matches, after, math.inf if times is None else times)
        with self._lock:
            self._switches = [*(old for old in self._switches if not old.is_off), switch]
        return switch

    def clear(self) -> None:
        for switch in self._switches:
            switch.off()

    def strike(self, call: CallT) -> Struck[CallT]:
        """Runs the faults in the order they were added. One that refuses spares those after it."""
        struck = Struck(call, [])
        for switch in self._switches:
            if switch.strikes(call):
                switch.fault.on_call(call, switch.wait)
                struck.switches.append(switch)
        return struck
