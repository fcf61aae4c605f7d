"""Starts Claude Code in a job's worktree, so that its own guard on the main checkout applies."""

from pathlib import Path

from claude_cron.claude.driver import RunTask
from claude_cron.claude.host import Log
from claude_cron.claude.settings_files import SettingsFiles, section
from claude_cron.model.job import Job
from claude_cron.workspace.checkouts import main_checkout

# All worktrees share the remotes and the stash. The two tools would leave ours, or remove it.
_DENIED = (
    *(
        f"Bash(git {options}{command}{rest})"
        for command in ("push", "stash")
        for options in ("", "-C * ", "-c * ")
        for rest in ("", " *")
    ),
    *("EnterWorktree", "ExitWorktree"),
)


def where_to_start(
    job: Job, task: RunTask, files: SettingsFiles, log: Log
) -> tuple[str, list[str]]:
    """The folder and the flags. Merely starting inside the worktree gives no guard."""
    if not task.worktree:
        return task.folder, []
    denials = f"--disallowedTools={','.join(_DENIED)}"
    if why := why_unguarded(job, files):
        log.warn(why)
        return task.folder, [denials]
    return job.workdir, [denials, f"--worktree={task.worktree}"]


def why_unguarded(job: Job, files: SettingsFiles) -> str | None:
    """Why `--worktree` would have Claude Code open another folder than ours."""
    main = main_checkout(Path(job.workdir))
    if section(files.merged, "hooks").get("WorktreeCreate"):
        why = "your WorktreeCreate hook would make another worktree"
    elif not (main and (main / ".git").exists()):
        why = "the repository has no main checkout"
    else:
        return None
    return f"Claude Code's own guard on your checkout is off, as {why}"
