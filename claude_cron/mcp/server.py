"""The tools with which Claude manages jobs, under claudecron's names and arguments."""

import json
import sqlite3
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from claude_cron import __version__
from claude_cron.mcp import executions
from claude_cron.mcp.claudecron import schema
from claude_cron.mcp.claudecron.schema import Json
from claude_cron.mcp.manager import Manager
from claude_cron.model.errors import UserError

Limit = Annotated[int, Field(ge=1, le=10_000)]
_INSTRUCTIONS = (
    "Schedules shell commands and Claude prompts on the user's machine: by the clock, on file "
    "changes, on Claude Code's events, or after one another. Tasks outlive this conversation."
)


class StrictServer(MCPServer):
    async def call_tool(self, name: str, arguments: Json, context: Any = None) -> Any:
        """The SDK would drop an argument that it does not know."""
        for tool in await self.list_tools():
            if tool.name == name and (odd := arguments.keys() - tool.input_schema["properties"]):
                raise ToolError(f"{name} has no argument {min(odd)}, so nothing was done")
        return await super().call_tool(name, arguments, context)


def build(base: Path, allow_privileged: bool) -> MCPServer:
    server = StrictServer(
        "claudecron", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING"
    )
    manager = Manager(base, allow_privileged)

    def tool(read_only: bool) -> Callable[[Callable[..., str]], None]:
        """What does not only read can delete a job or run a command, and so is destructive."""

        def register(function: Callable[..., str]) -> None:
            @wraps(function)
            async def call(**arguments: Any) -> str:  # a plain function would get a new thread
                try:
                    manager.check_caller()
                    manager.refresh()
                    return function(**arguments)
                except (UserError, OSError, sqlite3.Error) as error:
                    raise ToolError(str(error)) from None

            hints = ToolAnnotations(read_only_hint=read_only, destructive_hint=not read_only)
            name = f"claudecron_{function.__name__}"
            server.add_tool(call, name, annotations=hints, structured_output=False)

        return register

    @tool(read_only=False)
    def add_task(
        name: str,
        type: schema.TaskType,
        task_config: schema.TaskConfig,
        trigger: schema.Trigger,
        options: schema.Options | None = None,
        conditions: schema.Conditions | None = None,
        description: str | None = None,
        enabled: bool = True,
        on_success: list[schema.Handler] | None = None,
        on_failure: list[schema.Handler] | None = None,
    ) -> str:
        """Create a task: a shell command (bash) or a prompt for Claude (subagent), and when it
        runs. Nobody is there to grant a subagent permissions, so list its allowed_tools. Tell
        the user the schedule and the warnings in the reply."""
        given = {key: value for key, value in locals().items() if key in schema.Task.model_fields}
        return manager.add(schema.read_task(given))

    @tool(read_only=True)
    def list_tasks(enabled: bool | None = None, type: schema.TaskType | None = None) -> str:
        """List the tasks, with their next and last runs."""
        tasks = (task for task in manager.tasks() if enabled in (None, task["enabled"]))
        return _listing("task", [task for task in tasks if type in (None, task["type"])])

    @tool(read_only=True)
    def get_task(id: str) -> str:
        """Show a task. Its file may say more than this JSON can. The values of env and of
        headers read ***, which an update takes to mean that the value stays."""
        return _json(manager.task(id))

    @tool(read_only=False)
    def update_task(id: str, updates: Json) -> str:
        """Change a task. `updates` takes the arguments of claudecron_add_task, and each one that
        is given replaces what the task had for it. But in task_config, options and a schedule,
        a key that is left out stays as it is, and null removes it."""
        return manager.update(id, updates)

    @tool(read_only=False)
    def delete_task(id: str) -> str:
        """Delete a task."""
        return manager.delete(id)

    @tool(read_only=False)
    def run_task(id: str, override_conditions: bool = False) -> str:
        """Start a task now. It returns at once, with the id of the execution."""
        return f"Execution ID: {manager.run(id, override_conditions)}"

    @tool(read_only=True)
    def list_executions(
        task_id: str | None = None, status: executions.Status | None = None, limit: Limit = 50
    ) -> str:
        """List executions, newest first."""
        return _listing("execution", executions.listing(manager.history, task_id, status, limit))

    @tool(read_only=True)
    def get_execution(id: str | int) -> str:
        """Show an execution: its output, error, tool calls and cost."""
        run = executions.find(manager.history, id)
        return _json(executions.execution(manager.store.log, run))

    @tool(read_only=True)
    def get_execution_progress(execution_id: str | int) -> str:
        """Show the status and the latest output of an execution, which may still be running."""
        run = executions.find(manager.history, execution_id)
        return _json(executions.progress(manager.store.log, run))

    @tool(read_only=False)
    def trigger_hook(event: str, context: Json | None = None) -> str:
        """Start the tasks that wait for this Claude Code event, as if it had happened. `context`
        may have tool_name, file_path, source and subagent_name. Any other key reaches a script as
        $CONTEXT_<KEY>."""
        results = manager.fire(event, context or {})
        return "\n".join([f"Triggered {event} with context {_json(context or {})}", *results])

    @tool(read_only=True)
    def get_tool_analytics(
        task_id: str | None = None,
        start_date: str | None = None,
        end_date: str | None = None,
        limit: Limit = 10,
        report_type: executions.Report = "summary",
    ) -> str:
        """Report which tools the tasks' Claude used: how often, how slowly, how often in vain."""
        history = manager.history
        return _json(
            executions.analytics(history, task_id, start_date, end_date, limit, report_type)
        )

    return server


def _json(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()  # a file's name may not be UTF-8


def _listing(noun: str, items: list[Json]) -> str:
    return f"Found {len(items)} {noun}(s):\n\n{_json(items)}" if items else f"No {noun}s found."
