"""Variables and headers often hold keys, so a model is shown their names and not their values."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from claude_cron.mcp.claudecron.schema import Json
from claude_cron.mcp.claudecron.to_job import OCCASIONS
from claude_cron.model.errors import UserError
from claude_cron.model.redaction import MASK


def masked(task: Json) -> Json:
    task = deepcopy(task)
    for _, values in _private_mappings(task):
        values.update(dict.fromkeys(values, MASK))
    return task


def unmasked(task: Json, before: Json) -> Json:
    """The task, with the value that it had before in place of each mask."""
    task, known = deepcopy(task), dict(_private_mappings(before))
    for label, values in _private_mappings(task):
        for name in [name for name, value in values.items() if value == MASK]:
            if name not in known.get(label, {}):
                problem = f"{MASK} keeps a value, but the task has none for {name} in {label}"
                raise UserError(f"{problem}; give the value itself")
            values[name] = known[label][name]
    return task


def _private_mappings(task: Json) -> Iterator[tuple[str, Json]]:
    """Each env and headers mapping, labelled with its URL so that no key moves to a new host."""
    config = _section(task, "task_config")
    sdk = _section(config, "sdk_options")
    yield "env", _section(config, "env")
    if variables := _section(sdk, "env"):  # another spelling of the same
        yield "env", variables
    for name in (servers := _section(sdk, "mcpServers")):
        server = _section(servers, name)
        yield f"the env of the server {name}", _section(server, "env")
        url = server.get("url")
        yield f"the headers of the server {name} at {url}", _section(server, "headers")
    for key in OCCASIONS:
        for handler in task[key] if isinstance(task.get(key), list) else ():
            if headers := _section(handler, "headers"):
                yield f"the {key} headers for {handler.get('url')}", headers


def _section(parent: Any, key: str) -> Json:
    """The mapping under the key, or an empty one: validation refuses other types later."""
    found = parent.get(key) if isinstance(parent, dict) else None
    return found if isinstance(found, dict) else {}
