"""`review`, `diff`, `reject` and `accept`: deciding on a night's work."""

import json
import os
import re
import shlex
import sys
import time
from contextlib import suppress
from pathlib import Path

import click

from claude_cron.cli.common import base_option, json_option, open_store, print_table, say
from claude_cron.cli.helper_process import open_process
from claude_cron.engine.work.review import Listing, Review
from claude_cron.model.errors import UserError
from claude_cron.model.loop import nearest_folder
from claude_cron.model.metric import format_number
from claude_cron.model.outcome import Outcome
from claude_cron.model.text import count, listed, one_line, printable
from claude_cron.model.work import Work, WorkState
from claude_cron.store.store import Store
from claude_cron.store.workplaces import WorkplaceRow
from claude_cron.views import review as view
from claude_cron.views.style import paint
from claude_cron.workspace import diffs
from claude_cron.workspace.git import Git
from claude_cron.workspace.worktree import worktree_name

MOST_KEPT, MOST_SET_ASIDE = 1000, 20
_DIFF_COLOURS = {"+": Outcome.OK, "-": Outcome.FAILED, "@": Outcome.RUNNING}


def _complete(ctx: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    store = Store(ctx.params["base"])
    rows = _rows(store) if store.db.path.exists() else []
    names = {worktree_name(row.job, row.job_key) for row in rows}
    return sorted(name for name in names if name.startswith(incomplete))


@click.command()
@click.argument("name", required=False, shell_complete=_complete)
@json_option
@base_option
def review(name: str | None, as_json: bool, base: Path) -> None:
    """List the work of each job with a worktree: what was kept, and what was set aside."""
    listings = []
    with open_store(base) as store, open_process(base) as process:
        for row in _named(store, name) if name else _rows(store):
            try:
                (each := Review(row, process)).bring_up_to_date()
                listings.append(each.listing())
            except UserError as error:
                if name:
                    raise
                if os.path.isdir(row.repository):
                    say(f"{row.job}: {error}", err=True)
    listings = [
        each for each in listings if name or each.kept or each.users_commits or each.not_kept
    ]
    if as_json:
        click.echo(json.dumps([view.as_json(listing) for listing in listings]))
        return
    for number, listing in enumerate(listings):
        click.echo("\n" if number else "", nl=bool(number))
        _tell(listing)
    if not listings:
        say("No work awaits review. A job with --worktree leaves its work for this command.")


def _tell(listing: Listing) -> None:
    say(view.heading(listing))
    shown = [*listing.kept[-MOST_KEPT:], *listing.not_kept[-MOST_SET_ASIDE:]]
    shown.sort(key=lambda work: (work.run, work.part))
    if (table := view.work_table("", shown, time.time(), len(shown))).rows:
        click.echo()
        print_table(
            [heading.upper() for heading in table.header],
            table.rows,
            lambda y, x, text: (
                paint(text, table.outcomes[y]) if table.header[x] == "Work" else text
            ),
        )
    notes = view.flag_lines(shown)
    if more := len(listing.kept) + len(listing.not_kept) - len(shown):
        notes.insert(0, f"… and {more:,} earlier, in --json")
    notes += [f"Yours: {each.id[:8]} {one_line(each.subject)}" for each in listing.users_commits]
    if listing.reading and listing.reading.metric is not None:
        notes.append(f"The best metric is {format_number(listing.reading.metric)}")
    notes += view.task_lines(listing.tasks) if listing.tasks else []
    if notes:
        say("\n" + "\n".join(notes))
    if listing.kept or listing.users_commits:
        name = shlex.quote(listing.branch.partition("/")[2])
        say(f"\nNext: `claude-cron diff ID`, `reject ID`, or `accept {name}`")


@click.command()
@click.argument("label", metavar="ID")
@base_option
def diff(label: str, base: Path) -> None:
    """Show what the run with that ID has changed, whether that was kept or not."""
    with open_store(base) as store, open_process(base) as process:
        for row in _rows_of_run(store, _parse(label)[0]):
            with suppress(UserError):
                Review(row, process).bring_up_to_date()
        for work in _work_of(store, label):
            about = [f"ID {work.label}", work.job, work.state.words, work.changes.words]
            about = [" · ".join(about), one_line(work.summary), one_line(work.reason, 1000)]
            about += view.flag_lines([work])
            about += [f"Saved in {place}" for place in (work.ref, work.private_folder) if place]
            say("\n".join(filter(None, about)) + "\n", err=True)
            _print_patch(_patch_of(work, store), work)


def _patch_of(work: Work, store: Store) -> str:
    """From the repository while it has it, since the history keeps only the start of a long one."""
    if work.repository and os.path.isdir(work.repository):
        git = Git(Path(work.repository), os.environ).with_env(GIT_DIR=work.repository)
        if patch := diffs.whole_patch(git, work.before, work.after):
            return patch
    return store.work.patch(work)


def _print_patch(patch: str, work: Work) -> None:
    if not patch:
        say("\n".join(f"{file.kind} {one_line(file.path, 1000)}" for file in work.changes.files))
    elif sys.stdout.isatty():
        lines = printable(patch).removesuffix("\n").split("\n")
        coloured = (
            paint(line, _DIFF_COLOURS[line[0]]) if line[:1] in _DIFF_COLOURS else line
            for line in lines
        )
        click.echo("\n".join(coloured))
    else:  # exactly, for `git apply`
        click.echo(os.fsencode(patch), nl=False)


@click.command()
@click.argument("label", metavar="ID")
@click.option("--because", metavar="TEXT", default="", help="Why. Later runs are told.")
@base_option
def reject(label: str, because: str, base: Path) -> int:
    """Take the work of the run with that ID off the job's branch, and run the check again.

    The work stays under a ref, and its task is open again. The exit status is 1 if the check fails.
    """
    with open_store(base) as store, open_process(base) as process:
        run_id, part = _parse(label)
        if not (rows := _rows_of_run(store, run_id)):
            raise UserError(f"ID {run_id} had no worktree, so its changes are in your own folder")
        job_review = Review(rows[0], process)
        rejected = job_review.reject(run_id, part, because)
        reading = job_review.worktree.record.reading
        job_review.tidy_if_free()
    for work in rejected:
        say(f"Rejected ID {work.label}: {one_line(work.summary)}")
        say(f"It is saved in {work.ref or work.private_folder}")
        if work.task:
            say(f"Its task is open again: {one_line(work.task)}")
    if reading and reading.failure:
        say(f"Without it, {reading.failure}")
        return 1
    if reading and job_review.job.verify:
        say("The check passes without it")
    if reading and reading.metric is not None:
        say(f"The best metric is now {format_number(reading.metric)}")
    return 0


@click.command()
@click.argument("name", shell_complete=_complete)
@click.option("--into", metavar="BRANCH", help="Another branch than the one that it began from.")
@base_option
def accept(name: str, into: str | None, base: Path) -> None:
    """Bring a job's branch into its base branch. If that would conflict, nothing changes."""
    with open_store(base) as store, open_process(base) as process:
        if len(rows := _named(store, name)) > 1:
            choices = listed([f"{worktree_name(r.job, r.job_key)} in {r.workdir}" for r in rows], 9)
            raise UserError(f"{name} fits several jobs; name one, in its folder: {choices}")
        job_review = Review(rows[0], process)
        done = job_review.accept(into)
    if done.commits:
        how = ", together with changes that the check has not seen" if done.is_unchecked else ""
        say(f"Brought {count(done.commits, 'commit')} into {done.into}{how}")
    else:
        say(f"Nothing of {name} awaits review")
    if done.has_marked_list:
        say(f"Marked the tasks in {job_review.job.tasks}, which is yours to commit")
    if not done.is_removed:
        say(f"{job_review.worktree.path} stays, since it is in use, or holds changes of yours")


def tidy_after_removal(rows: list[WorkplaceRow], base: Path) -> list[str]:
    """Remove the worktrees of a job that is gone. Returns a line for each that has to stay."""
    lines = []
    with open_process(base) as process:
        for row in rows:
            with suppress(UserError):
                if not Review(row, process).tidy_if_free():
                    lines.append(f"Its worktree stays; see `claude-cron review {row.job}`")
    return lines


def _rows(store: Store) -> list[WorkplaceRow]:
    return [row for row in store.workplaces.all() if row.repository]


def _named(store: Store, name: str) -> list[WorkplaceRow]:
    """By the job's name or its worktree's. Those of the current folder come first."""
    rows = _rows(store)
    if not (named := [r for r in rows if name in (r.job, worktree_name(r.job, r.job_key))]):
        known = listed(sorted({row.job for row in rows}), 20)
        raise UserError(f"{name} has had no worktree" + (f"; these have: {known}" if known else ""))
    tops = [os.path.dirname(row.repository) for row in named]
    for folders in [row.workdir for row in named], tops:
        if nearest := nearest_folder(folders, os.curdir):
            return [row for row, folder in zip(named, folders, strict=True) if folder == nearest]
    return named


def _parse(label: str) -> tuple[int, int | None]:
    if not (match := re.fullmatch(r"(\d{1,18})(?:\.(\d{1,9}))?", label)):
        raise UserError(f"{label[:40]!r} is no ID; `claude-cron review` lists them, such as 12")
    return int(match[1]), int(match[2]) if match[2] else None


def _work_of(store: Store, label: str) -> list[Work]:
    run_id, part = _parse(label)
    found = [work for work in store.work.of_run(run_id) if part in (None, work.part)]
    if found := [work for work in found if work.state is not WorkState.NO_CHANGE]:
        return found
    if (run := store.history.get(run_id)) and not run.is_over:
        raise UserError(f"run {run_id} is still under way")
    is_known = run and run.changes is not None
    raise UserError(f"ID {label} has {'changed nothing' if is_known else 'no changes on record'}")


def _rows_of_run(store: Store, run_id: int) -> list[WorkplaceRow]:
    """The worktree that the run has had, if any."""
    if not (run := store.history.get(run_id)):
        raise UserError(f"there is no run {run_id}; `claude-cron history` lists the IDs")
    rows = [row for row in _rows(store) if row.job_key == run.job_key]
    if parts := store.work.of_run(run_id):
        return [row for row in rows if row.repository == parts[0].repository]
    return [row for row in rows if row.workdir == run.workdir]
