"""The geometry of the report's charts, in percent. The number of shapes is bounded."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from statistics import median_low
from typing import NamedTuple

from claude_cron.model.outcome import Outcome
from claude_cron.model.run import Run
from claude_cron.model.work import Work, WorkState

SLOTS = 400  # across the timeline
MAX_BARS, MAX_DOTS = 120, 500
_MAX_TICKS = 8
_TICK_MINUTES = 1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720


class Span(NamedTuple):
    x: float
    width: float
    first: Run
    times: int


class Bar(NamedTuple):
    x: float
    width: float
    height: float
    run: Run


class TokenChart(NamedTuple):
    bars: list[Bar]
    runs: list[Run]
    runs_per_bar: int
    median: int
    most: int


class Dot(NamedTuple):
    x: float
    y: float
    work: Work
    is_kept: bool


class MetricChart(NamedTuple):
    dots: list[Dot]
    lowest: float
    highest: float


def lane(records: Sequence[Run], since: float, until: float) -> list[Span]:
    """A job's timeline, in drawing order: failures last, so that nothing covers them."""

    def slot(moment: float) -> int:
        return min(max(int((moment - since) / (until - since) * SLOTS), 0), SLOTS - 1)

    spans: dict[tuple[int, Outcome], Span] = {}
    for run in records:
        end = until if run.outcome is Outcome.RUNNING else run.started_at + run.duration_s
        start = slot(run.started_at)
        width = (slot(end) - start + 1) * 100 / SLOTS
        span = spans.get((start, run.outcome)) or Span(start * 100 / SLOTS, width, run, 0)
        spans[start, run.outcome] = span._replace(
            width=max(span.width, width), times=span.times + run.repeats
        )
    layers = {Outcome.SKIPPED: 0, Outcome.OK: 1}
    return sorted(spans.values(), key=lambda span: layers.get(span.first.outcome, 2))


def ticks(since: float, until: float) -> list[tuple[float, str]]:
    """The position and label of each tick on the timeline, at round local times."""
    least = (until - since) / 60 / _MAX_TICKS
    minutes = next((each for each in _TICK_MINUTES if each >= least), 0)
    step = timedelta(minutes=minutes) or timedelta(days=math.ceil(least / 1440))
    moment = datetime.fromtimestamp(since).replace(hour=0, minute=0, second=0)
    found = []
    while (at := moment.timestamp()) < until:
        if at > since:
            label = f"{moment:%H:%M}" if moment.hour or moment.minute else f"{moment:%b %d}"
            found.append(((at - since) / (until - since) * 100, label))
        moment += step
    return found


def token_chart(runs: Sequence[Run]) -> TokenChart | None:
    """A bar chart of tokens per run. A bar that stands for several runs shows the largest."""
    if not (spending := [run for run in runs if run.tokens]):
        return None
    tokens = [run.tokens for run in spending]
    per_bar = math.ceil(len(spending) / MAX_BARS)
    groups = [spending[start : start + per_bar] for start in range(0, len(spending), per_bar)]
    largest = [max(group, key=lambda run: run.tokens) for group in groups]
    pitch, most = 100 / max(len(groups), 12), max(tokens)
    bars = [
        Bar(index * pitch, pitch * 0.8, run.tokens / most * 100, run)
        for index, run in enumerate(largest)
    ]
    return TokenChart(bars, spending, per_bar, median_low(tokens), most)


def metric_chart(work: Sequence[Work]) -> MetricChart | None:
    """A dot for each measurement, with the highest at the top. Of very many, the latest."""
    measured = [(each, each.metric) for each in work if each.metric is not None][-MAX_DOTS:]
    if not measured:
        return None
    lowest, highest = min(value for _, value in measured), max(value for _, value in measured)
    dots = [
        Dot(
            (index + 0.5) / len(measured) * 100,
            92 - (value - lowest) / (highest - lowest) * 84 if highest > lowest else 50,
            each,
            each.state in (WorkState.KEPT, WorkState.ACCEPTED),
        )
        for index, (each, value) in enumerate(measured)
    ]
    return MetricChart(dots, lowest, highest)
