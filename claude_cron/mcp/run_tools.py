"""The tools that a job's Claude gets: its memory, and the summary of the run."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import Tool

from claude_cron.claude.hook_channel import FOLDER, TOOLS_LISTED
from claude_cron.engine.steps.prompt import SUMMARY
from claude_cron.model.redaction import Redactor
from claude_cron.store.memory import Memory
from claude_cron.store.secrets import read_secrets, sensitive_values

LONGEST_ENTRY = 100_000  # all of it comes back in later prompts


class _Server(MCPServer):
    listed: Path

    async def list_tools(self) -> list[Tool]:
        with suppress(OSError):
            self.listed.touch()  # the run's first request waits for this
        return await super().list_tools()


def build(memory: Memory, cap: int, scratch: Path, redact: Redactor) -> MCPServer:
    remember = " It has a memory: read it when you start, and update it before you finish."
    instructions = "This is a run of a scheduled job." + remember * bool(cap)
    server = _Server("ccron", instructions=instructions, log_level="WARNING")
    server.listed = scratch / FOLDER / TOOLS_LISTED
    tool = server.tool(structured_output=False)

    def storable(content: str) -> str:
        if len(content) > LONGEST_ENTRY:
            raise ToolError(f"that is over {LONGEST_ENTRY:,} characters; write less")
        return redact(content)

    @tool
    def run_summary_write(content: str) -> str:
        """Say in one short line what this run did. The last call counts."""
        (scratch / SUMMARY).write_text(storable(content), "utf-8", errors="replace")
        return "ok"

    if not cap:
        return server

    @tool
    def memory_summary_view() -> str:
        """Read the summary that earlier runs of this job left."""
        return memory.summary()

    @tool
    def memory_summary_write(content: str) -> str:
        """Replace the summary that later runs will see. Empty content deletes it."""
        memory.write_summary(storable(content))
        return "ok"

    @tool
    def memory_log_list(limit: int = 0, offset: int = 0) -> str:
        """List this job's log, newest first. A limit of 0 lists all."""
        records = memory.records()[max(offset, 0) :][: limit if limit > 0 else None]
        return json.dumps([record._asdict() for record in records] or None, ensure_ascii=False)

    @tool
    def memory_log_write(content: str) -> str:
        """Add a record to this job's log. The oldest are dropped when it is full."""
        return json.dumps(memory.append(storable(content), cap)._asdict(), ensure_ascii=False)

    return server


def main(base: str, job: str, cap: str, scratch: str, *secrets: str) -> None:
    named = read_secrets(Path(base), secrets).values()
    redact = Redactor({*named, *sensitive_values(Path(base), os.environ)})
    build(Memory(Path(base), job), int(cap), Path(scratch), redact).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
