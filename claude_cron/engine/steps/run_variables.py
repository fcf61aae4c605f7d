"""Variables that take a look around: at a hook's repository, and at the attempt before."""

from claude_cron.model.events import exit_code
from claude_cron.model.run import Run
from claude_cron.store.history import History
from claude_cron.system.command import Shell

GIT_TIMEOUT = 10
# A repository's own configuration must not get to name a program for us to run.
_GIT_STATE = """exec 2>/dev/null; cd -- "$(dirname -- "$FILE_PATH")" &&
    branch=$(git branch --show-current) && echo "$branch" &&
    git -c core.fsmonitor=false --no-optional-locks status --porcelain | head -n 1"""


def gather(run: Run, shell: Shell, history: History) -> dict[str, str]:
    return _repository(run, shell) | _attempt_before(run, history)


def _repository(run: Run, shell: Shell) -> dict[str, str]:
    if not {"tool_name", "file_path"} <= run.event.keys():
        return {}
    state = shell.run(_GIT_STATE, GIT_TIMEOUT)
    branch, _, changes = state.output.partition("\n")
    found = {"git_branch": branch, "git_dirty": "true" if changes else "false"}
    return found if state.status == 0 else {}


def _attempt_before(run: Run, history: History) -> dict[str, str]:
    if run.attempt == 1:
        return {}
    found = {"retry_count": str(run.attempt - 1)}
    if before := history.attempt_before(run):
        found |= {"previous_execution_id": str(before.id), "previous_error": before.reason}
        found["previous_exit_code"] = str(exit_code(before) or "")
    return found
