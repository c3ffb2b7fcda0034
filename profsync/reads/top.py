"""`top`: what costs most, over a range or period by period."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from profsync.analysis.view import View
from profsync.options import option, options_of
from profsync.profiles.text import amount, counted, percent, plain
from profsync.profiles.times import DAY, format_timestamp, parse_nanos
from profsync.reads.read import (
    NOT_FOR_AGENTS,
    NOTHING_FOR_AGENTS,
    AnyRead,
    Json,
    Listing,
    Result,
    fields_of,
    limit_option,
    note_if_empty,
)
from profsync.terminal import Exit, note, print_table

if TYPE_CHECKING:
    from profsync.analysis.history import History
    from profsync.analysis.top import Cost, Top
    from profsync.query.query import Query

Ranked = TypeVar("Ranked", "Top", "History")

_TABLE_ROWS = 20
_HISTORY_ROWS = 8
_BARS = "▁▂▃▄▅▆▇█"
_MOST_BARS = 40
_OF_ONE_INSTANCE = (
    "Services are ranked by their mean profile, which is of one instance. Shares are of the "
    "profiles taken. `cost` gives what whole services use."
)


@dataclass(frozen=True, kw_only=True)
class _Ranking(Listing[Result]):
    route = "/v1/top"

    view: View = options_of(View)
    cum: bool = option(False, "Rank by cost with callees.")
    limit: int | None = limit_option("Rows; by default 20 in a table, and otherwise all.")
    history: str | None = option(
        None, "Show the top over time, such as by 1d.", "PERIOD", only=NOT_FOR_AGENTS
    )

    @classmethod
    def row_fields(cls) -> Json:
        from profsync.analysis.top import Cost

        of_a_period = {"start_time?": str, "flat_rate?": float | None, "cum_rate?": float | None}
        return fields_of(Cost) | {"metric": str, "unit": str, "profiles": int, **of_a_period}

    @property
    def heading(self) -> str:
        by = self.view.by
        return "OWN CODE" if by == "own" else "VALUE" if by.startswith("label") else by.upper()


class TopRead(_Ranking["Top"]):
    """Show what costs most."""

    command = tool = "top"
    examples = (
        "profsync top --connection shop --target checkout --type cpu --since 1d",
        "profsync top --connection shop --target checkout --type heap --history 1d",
        "profsync top cpu.pprof --cum",
    )

    def variant(self) -> AnyRead:
        return HistoryRead(**vars(self)) if self.history else self

    def run(self, query: "Query") -> "Top":
        from profsync.analysis.top import top
        from profsync.query.plan import Summing

        plan, view = query.prepared(self.view)
        if view.by == "target":
            query.reporter.note(_OF_ONE_INSTANCE)
        return _noted(top(plan.batches(view, Summing.FUNCTIONS), view, self.cum), query)

    def result_type(self) -> Any:
        from profsync.analysis.top import Top

        return Top

    def rows(self, result: "Top", query: "Query") -> Iterator[Json]:
        about = _about(result) | {"profiles": result.profiles}
        return (_fields_of(cost) | about for cost in result.costs)

    def beside_rows(self, result: "Top") -> Json:
        return {"total": result.total, **_about(result), "profiles": result.profiles}

    def print_text(self, result: "Top", query: "Query") -> None:
        if result.profiles:
            _print_top(result, self.heading, self.limit or _TABLE_ROWS)

    def finish(self, result: "Top", query: "Query", as_json: bool) -> Exit:
        return note_if_empty(result.profiles, query)

    def for_agents(self, query: "Query") -> Json:
        """Ranks functions by cost, for one `target` and `type`; by default, of what runs now.

        `flat_share` is a function's own part of the total, and `cum_share` includes what it calls.
        With `by: "own"`, a library's cost is charged to the code that called it: use that to see
        what to change in this repo.
        """
        from profsync.reads.ls import running_now
        from profsync.reads.places import Places, cost_for_agents

        query = running_now(query)
        if not (result := self.result(query)).profiles:
            return NOTHING_FOR_AGENTS
        places, unit = Places.of_view(query, self.view, result.metric.type), result.metric.unit
        return {
            "metric": result.metric.type,
            "profiles": result.profiles,
            "total_per_profile": amount(result.total / result.profiles, unit),
            **self.listed("rows", result.costs, lambda cost: cost_for_agents(cost, unit, places)),
        }


class HistoryRead(_Ranking["History"]):
    """`top --history`. Its `limit` counts functions, and each has a row for each period."""

    @property
    def row_limit(self) -> None:
        return None

    def run(self, query: "Query") -> "History":
        from profsync.analysis.history import history
        from profsync.query.plan import Summing

        step = parse_nanos(self.history or "")
        plan, view = query.prepared(self.view, only_dated=True)
        batches = plan.batches(view, Summing.FUNCTIONS, step)
        limit = _HISTORY_ROWS if self.limit is None else self.limit
        return _noted(history(batches, view, step, limit, self.cum), query)

    def result_type(self) -> Any:
        from profsync.analysis.history import History

        return History

    def rows(self, result: "History", query: "Query") -> Iterator[Json]:
        for period in result.periods:
            when = {"profiles": period.profiles, "start_time": format_timestamp(period.start_nanos)}
            for cost, (flat, cum) in zip(period.costs, period.rates(), strict=True):
                yield (
                    _fields_of(cost) | _about(result) | when | {"flat_rate": flat, "cum_rate": cum}
                )

    def beside_rows(self, result: "History") -> Json:
        return _about(result)

    def print_text(self, result: "History", query: "Query") -> None:
        if result.periods:
            _print_history(result, self.heading, self.cum)

    def finish(self, result: "History", query: "Query", as_json: bool) -> Exit:
        return note_if_empty(result.periods, query)


def _noted(result: Ranked, query: "Query") -> Ranked:
    from profsync.analysis.batch import FROM_START_NOTE

    if result.from_start:
        query.reporter.note(FROM_START_NOTE)
    return result


def _fields_of(cost: "Cost") -> Json:
    """Does what `asdict` does, which takes far longer, since it copies each value."""
    return vars(cost)


def _about(result: "Top | History") -> Json:
    return {"metric": result.metric.type, "unit": result.metric.unit}


def title_of(cost: "Cost") -> str:
    from profsync.analysis.functions import Function

    return Function(cost.function, cost.file).title


def _print_top(result: "Top", heading: str, limit: int) -> None:
    name, unit = result.metric
    mean = amount(result.total / result.profiles, unit)
    is_one = result.profiles == 1
    overall = f"{mean} in all" if is_one else f"{mean} each on average. Values are per profile"
    print(plain(f"{name} in {counted(result.profiles, 'profile')}: {overall}."))
    is_grouped = not is_one and any(cost.group_profiles for cost in result.costs)
    lines = (
        (
            amount(cost.flat_mean, unit),
            percent(cost.flat_share),
            amount(cost.cum_mean, unit),
            percent(cost.cum_share),
            *([cost.group_profiles or result.profiles] if is_grouped else []),
            title_of(cost),
        )
        for cost in result.costs[:limit]
    )
    if not print_table(
        ("FLAT", "FLAT%", "CUM", "CUM%", *(["PROFILES"] if is_grouped else []), heading), lines
    ):
        note("No samples match." if result.total else "Nothing was measured; see --metric.")
    elif len(result.costs) > limit:
        note(f"{len(result.costs) - limit:,} more; see --limit.")


def _print_history(past: "History", heading: str, cumulative: bool) -> None:
    name, unit = past.metric
    means = [
        [cost.cum_mean if cumulative else cost.flat_mean for cost in period.costs]
        for period in past.periods
    ]
    totals = [period.total / period.profiles for period in past.periods]
    divisor = "profile"
    if past.lengths_differ:
        means = [[both[cumulative] or 0 for both in period.rates()] for period in past.periods]
        totals = [period.total / (period.seconds or 1) for period in past.periods]
        divisor = "second, since the profiles differ in length"
    functions = [title_of(cost) for cost in past.periods[0].costs]
    marks = [f"#{place}" for place in range(1, len(functions) + 1)]
    print(plain(f"{name}, {'cumulative' if cumulative else 'flat'}. Values are per {divisor}."))
    whole_days = past.step_nanos % DAY == 0
    print_table(
        ("FROM", "PROFILES", "TOTAL", *marks),
        (
            (
                format_timestamp(period.start_nanos)[: 10 if whole_days else None],
                period.profiles,
                amount(total, unit),
                *(
                    "-" if cost.group_profiles == 0 and not value else amount(value, unit)
                    for cost, value in zip(period.costs, values, strict=True)
                ),
            )
            for period, total, values in zip(past.periods, totals, means, strict=True)
        ),
    )
    if not functions:
        note("No samples match.")
        return
    print()
    trends = map(_trend, zip(*means, strict=True))
    shares = (
        " → ".join(percent(cost.cum_share if cumulative else cost.flat_share) for cost in ends)
        for ends in zip(past.periods[0].costs, past.periods[-1].costs, strict=True)
    )
    print_table(("", "TREND", "SHARE", heading), zip(marks, trends, shares, functions, strict=True))


def _trend(values: Sequence[float]) -> str:
    """Bars from zero up to the highest value."""
    run = -(-len(values) // _MOST_BARS)
    heights = [max(map(abs, values[start : start + run])) for start in range(0, len(values), run)]
    return "".join(_BARS[round(height / max(heights) * (len(_BARS) - 1))] for height in heights)
