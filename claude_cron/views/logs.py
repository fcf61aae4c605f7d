"""A run's log, as `claude-cron logs` tells it."""

import json
import textwrap
import time

import click

from claude_cron.engine.cut_off import mark_cut_off
from claude_cron.model.outcome import Outcome
from claude_cron.model.run import Run
from claude_cron.model.text import one_line, printable
from claude_cron.model.times import iso
from claude_cron.store.history import RunFilter
from claude_cron.store.store import Store
from claude_cron.views.style import headline, paint, remark, warning_lines


class LogReader:
    def __init__(self, store: Store, raw: bool) -> None:
        self._store, self._raw = store, raw
        self._unfinished: dict[int, int] = {}  # each run's last line shown
        self._concluded: set[int] = set()
        self._heading: int | None = None
        self._last_line = store.log.last_id()

    def show(self, run: Run) -> None:
        """Print what has not been shown of the run yet."""
        run_id = run.id or 0
        last_shown = self._unfinished.pop(run_id, 0)
        lines = self._store.log.lines(run_id, after=last_shown)
        is_over = run.outcome is not Outcome.RUNNING
        if lines or is_over or self._heading is None:
            self._head(run)
        for line in lines:
            self._line(run, line.at, line.labelled)
        if is_over:
            self._concluded.add(run_id)
            self._conclude(run)
        else:
            self._unfinished[run_id] = lines[-1].id if lines else last_shown

    def follow(self, of: RunFilter, only_shown: bool) -> None:
        """Each run that writes a line is shown from then on."""
        while self._unfinished or not only_shown:
            time.sleep(0.25)
            mark_cut_off(self._store)
            active = self._store.log.runs_with_lines(self._last_line, of)
            self._last_line = max(active.values(), default=self._last_line)
            fresh = () if only_shown else active.keys() - self._concluded
            for run_id in sorted({*self._unfinished, *fresh}):
                if run := self._store.history.get(run_id):
                    self.show(run)

    def _head(self, run: Run) -> None:
        if self._heading != run.id and not self._raw:
            self._heading = run.id
            started = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(run.started_at))
            folder = run.worked_in or run.workdir
            click.echo(printable(f"=== {run.job} · ID {run.id} · {started} · {folder} ==="))

    def _line(self, run: Run, at: float, text: str) -> None:
        if self._raw:
            click.echo(json.dumps({"id": run.id, "at": iso(at), "text": text}))
        else:
            indented = textwrap.indent(printable(text), " " * 9).lstrip()
            click.echo(f"{paint(time.strftime('%H:%M:%S', time.localtime(at)))} {indented}")

    def _conclude(self, run: Run) -> None:
        if self._raw:
            return click.echo(json.dumps(run.as_json()))
        by_claude = bool(run.claude_version or run.tokens)  # a script's answer is in the lines
        for block in filter(None, [run.screen, run.answer if by_claude else ""]):
            click.echo(f"\n{printable(block)}\n")
        release = run.claude_version and f"Claude Code {one_line(run.claude_version)}"
        parts = paint(headline(run), run.outcome), release, one_line(run.model or ""), remark(run)
        return click.echo("\n".join([" · ".join(filter(None, parts)), *warning_lines(run)]))
