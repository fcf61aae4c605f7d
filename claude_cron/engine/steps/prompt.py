"""What Claude is given: the prompt, and the tools for memory and a summary."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from time import monotonic

from claude_cron.claude.host import Log
from claude_cron.claude.prompts import Prompt, slash_command
from claude_cron.claude.tools import OWN_SERVER
from claude_cron.model.job import Job
from claude_cron.model.options import Expand, JobType
from claude_cron.model.redaction import TRUNCATED
from claude_cron.model.text import one_line
from claude_cron.model.times import format_duration
from claude_cron.model.variables import OWN_VARIABLES, PLACEHOLDER, fill, fill_script
from claude_cron.store.memory import Memory
from claude_cron.system.command import Shell, describe_exit
from claude_cron.system.interpreter import module_command

SUMMARY = "summary"  # the file in which the server leaves it
COMMAND_TIMEOUT, COMMAND_OUTPUT = 10, 8192
_BLANK = rf"!`(?P<command>[^`]+)`|{PLACEHOLDER}"
_SUMMARY_REQUEST = (
    f"## Before you finish\n\nCall mcp__{OWN_SERVER}__run_summary_write with one short line on "
    "what this run did, or with `no-op` if there was nothing to do."
)


def with_run_tools(job: Job, base: Path, scratch: Path) -> Job:
    python, *arguments = module_command(
        "claude_cron.mcp.run_tools", base, job.key, job.memory, scratch, *job.secrets
    )
    server = {"command": python, "args": arguments, "alwaysLoad": True}
    config = json.dumps({"mcpServers": {OWN_SERVER: server}})
    ours = f"--mcp-config={config}", f"--allowedTools=mcp__{OWN_SERVER}__*"
    return replace(job, claude_args=(*job.claude_args, *ours))


def compose(
    job: Job,
    base: Path,
    variables: Mapping[str, str],
    shell: Shell,
    log: Log,
    sections: Sequence[str] = (),
) -> Prompt:
    """Fill in the user's text, and put what we add before it.

    Only that text is searched for commands, so nothing that is filled in can become one.
    """
    if job.type is JobType.SHELL:
        return Prompt(fill_script(job.prompt, variables))
    deadline = monotonic() + (job.timeout or float("inf"))
    has_outside_text = False

    def filled(match: re.Match[str]) -> str:
        nonlocal has_outside_text
        if command := match.groupdict().get("command"):
            has_outside_text = True
            return _output(command, shell, deadline, log)
        has_outside_text |= match["name"] in variables and match["name"] not in OWN_VARIABLES
        return fill(match[0], variables)

    body = job.prompt
    if job.expand is not Expand.NONE:
        body = re.sub(_BLANK if job.expand is Expand.ALL else PLACEHOLDER, filled, body)
    added = [_secrets(job), _memory(job, base), *sections]
    if slash_command(job.prompt):  # it has to come first, and takes all that follows
        return Prompt(body, has_outside_text, context="\n\n".join(filter(None, added)))
    if job.ask_summary:
        added.append(_SUMMARY_REQUEST)
    if any(added):
        body = "\n\n".join([*filter(None, added), "---", body])
    elif slash_command(body):
        body = f" {body}"  # what was filled in is no command
    return Prompt(body, has_outside_text)


def fix_request(feedback: str) -> Prompt:
    request = "Mend your work so that it passes. Do not weaken the check, or work around it."
    return Prompt(f"{feedback}\n\n{request}", has_outside_text=True, continues_work=True)


def _secrets(job: Job) -> str:
    names = ", ".join(job.secrets)
    return names and f"## Environment variables\n\nThese secrets are set; never print them: {names}"


def _memory(job: Job, base: Path) -> str:
    if not job.memory:
        return ""
    memory, wanted = Memory(base, job.key), job.memory_initial_records
    records = memory.records()[: min(10, job.memory) if wanted is None else wanted]
    log = "\n".join(f"- {r.created_at[:16].replace('T', ' ')}: {r.content}" for r in records)
    sections = {"Summary": memory.summary().strip(), "Recent log (most recent first)": log}
    filled = [f"### {title}\n{text}" for title, text in sections.items() if text]
    return "\n\n".join(["## Prior memory", *filled]) if filled else ""


def _output(command: str, shell: Shell, deadline: float, log: Log) -> str:
    """What a command in the body stands for. If it fails, that is all it wrote, and its status."""
    output, errors = _Excerpt(), _Excerpt()
    timeout = min(COMMAND_TIMEOUT, deadline - monotonic())
    status = shell.stream(["bash", "-c", command], output.take, errors.take, timeout=timeout)
    if errors.start:
        log.trace(f"`{command}` wrote: {errors.beginning()}")
    if status == 0:
        return output.beginning()
    how = f"timed out after {format_duration(timeout)}" if status is None else describe_exit(status)
    log.warn(f"the prompt's command `{one_line(command, 80)}` failed ({how})")
    parts = output.both_ends(), errors.both_ends(), f"<command failed: {how}>"
    return "\n".join(filter(None, parts))


class _Excerpt:
    """As much of a command's output as a prompt may hold, however much it writes."""

    def __init__(self) -> None:
        self.start, self._end = bytearray(), bytearray()

    def take(self, data: bytes) -> None:
        self.start.extend(data[: 2 * COMMAND_OUTPUT - len(self.start)])
        self._end = (self._end + data)[-COMMAND_OUTPUT // 2 :]

    def beginning(self, length: int = COMMAND_OUTPUT) -> str:
        kept = self.start.rstrip(b"\n").replace(b"\0", b"")
        if len(kept) > length:
            return kept[:length].decode(errors="ignore") + TRUNCATED
        return kept.decode(errors="replace")

    def both_ends(self) -> str:
        """A test runner says what failed at the end."""
        if len(self.start) <= COMMAND_OUTPUT:
            return self.beginning()
        end = self._end.rstrip(b"\n").replace(b"\0", b"").decode(errors="ignore")
        return f"{self.beginning(COMMAND_OUTPUT // 2)}\n…{end}"
