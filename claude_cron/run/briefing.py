"""What a job file's Claude is given: the prompt, and the tools for memory and a summary."""

import json
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from time import monotonic

from claude_cron.claude.program import slash_command
from claude_cron.core.job import Job
from claude_cron.core.redaction import TRUNCATED
from claude_cron.core.variables import PLACEHOLDER, fill, fill_script
from claude_cron.store.memory import Memory
from claude_cron.terminal.command import Shell, describe_exit

SERVER = "ccron"  # so that prompts written for ccron still name the right tools
SUMMARY = "summary"  # the file in which the server leaves it
COMMAND_PATIENCE, COMMAND_OUTPUT = 10, 8192
_BLANK = re.compile(rf"!`(?P<command>[^`]+)`|{PLACEHOLDER}")
_CLOSING = (
    f"## Before you finish\n\nCall mcp__{SERVER}__run_summary_write with one short line on what "
    "this run did, or with `no-op` if there was nothing to do."
)


def with_run_tools(job: Job, base: Path, scratch: Path) -> Job:
    arguments = ["-P", "-m", "claude_cron.mcp.run_tools", base, job.name, job.memory, scratch]
    server = {
        "command": sys.executable,
        "args": [*map(str, arguments), *job.secrets],
        "alwaysLoad": True,
    }
    config = json.dumps({"mcpServers": {SERVER: server}})
    ours = f"--mcp-config={config}", f"--allowedTools=mcp__{SERVER}__*"
    return replace(job, claude_args=(*job.claude_args, *ours))


def compose(
    job: Job, base: Path, variables: Mapping[str, str], shell: Shell, log: Callable[[str], None]
) -> str:
    """Only the author's own text is searched for commands, so nothing else can become one."""
    if job.type == "shell":
        return fill_script(job.prompt, variables)
    deadline = monotonic() + (job.timeout or float("inf"))

    def filled(match: re.Match[str]) -> str:
        command = match["command"]
        return _output(command, shell, deadline, log) if command else fill(match[0], variables)

    if job.from_flags:
        body = fill(job.prompt, variables) if job.when_changed else job.prompt
    else:
        body = _BLANK.sub(filled, job.prompt)
    if slash_command(body) and not slash_command(job.prompt):
        body = f" {body}"  # what was filled in is no command
    if job.from_flags or slash_command(
        job.prompt
    ):  # a command has to come first, and takes all that follows
        return body
    names = ", ".join(job.secrets)
    secrets = (
        names and f"## Environment variables\n\nThese secrets are set; never print them: {names}"
    )
    parts = [secrets, _memory(job, base), body, "---", _CLOSING]
    return "\n\n".join(filter(None, parts))


def _memory(job: Job, base: Path) -> str:
    if not job.memory:
        return ""
    memory, wanted = Memory(base, job.name), job.memory_initial_records
    records = memory.records()[: min(10, job.memory) if wanted is None else wanted]
    log = "\n".join(f"- {r.created_at[:16].replace('T', ' ')}: {r.content}" for r in records)
    sections = {"Summary": memory.summary().strip(), "Recent log (most recent first)": log}
    filled = [f"### {title}\n{text}" for title, text in sections.items() if text]
    return "\n\n".join(["## Prior memory", *filled, "---"]) if filled else ""


def _output(command: str, shell: Shell, deadline: float, log: Callable[[str], None]) -> str:
    output, errors = bytearray(), bytearray()
    status = shell.stream(
        ["bash", "-c", command],
        lambda data: output.extend(data[: 2 * COMMAND_OUTPUT - len(output)]),
        lambda data: errors.extend(data[: COMMAND_OUTPUT - len(errors)]),
        timeout=min(COMMAND_PATIENCE, deadline - monotonic()),
    )
    if errors:
        cut = "…" * (len(errors) == COMMAND_OUTPUT)
        log(f"`{command}` wrote: {errors.decode(errors='replace').rstrip()}{cut}")
    if status != 0:
        return f"<command failed: {'timed out' if status is None else describe_exit(status)}>"
    kept = output.rstrip(b"\n").replace(b"\0", b"")
    if len(kept) > COMMAND_OUTPUT:
        return kept[:COMMAND_OUTPUT].decode(errors="ignore") + TRUNCATED
    return kept.decode(errors="replace")
