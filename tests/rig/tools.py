"""`claude-cron mcp`, through the SDK's client."""

import json
import re
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.rig.home import CLAUDE_CRON
from tests.rig.user import eventually

MANUAL = {"type": "manual"}


class Refused(Exception):
    pass


class Tools:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def __call__(self, tool, **arguments):
        result = self._portal.call(self._client.call_tool, f"claudecron_{tool}", arguments)
        (block,) = result.content
        if result.is_error:
            raise Refused(block.text)
        return block.text

    def json(self, tool, **arguments):
        text = self(tool, **arguments)
        return [] if text.startswith("No ") else json.loads(re.sub(r"^Found .*", "", text))

    def listed(self):
        return self._portal.call(self._client.list_tools).tools

    def bash(self, name, command="true", trigger=MANUAL, **more):
        config = {"type": "bash", "command": command}
        return self("add_task", name=name, type="bash", task_config=config, trigger=trigger, **more)

    def start(self, task, **more):
        return self("run_task", id=task, **more).removeprefix("Execution ID: ")

    def run(self, task, **more):
        """The execution, once it has ended."""
        execution = self.start(task, **more)
        eventually(lambda: self.json("get_execution", id=execution)["completed_at"])
        return self.json("get_execution", id=execution)


@contextmanager
def connect(server):
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server)) as client,
    ):
        yield Tools(portal, client)


def over_stdio(home, *arguments):
    return StdioServerParameters(
        command=str(CLAUDE_CRON), args=["mcp", *arguments], env=home.env, cwd=home.project
    )
