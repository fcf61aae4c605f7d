"""What an organisation's managed settings will do to a job's runs."""

from collections.abc import Iterator

from claude_cron.claude.program import has_flag
from claude_cron.claude.settings_files import MANAGED_FOLDER, Layer, section
from claude_cron.claude.tools import OWN_SERVER
from claude_cron.model.job import Job

_SIDELOAD_FLAGS = "--mcp-config", "--plugin-dir", "--plugin-url", "--agents"


def obstacles(job: Job, managed: Layer) -> Iterator[str]:
    """Each managed setting that would make the job's runs fail, or void what it allows."""
    adds_server = job.has_run_tools or has_flag(job.claude_args, "--mcp-config")
    if managed.get("disableSideloadFlags"):
        if adds_server or has_flag(job.claude_args, *_SIDELOAD_FLAGS):
            yield "`disableSideloadFlags` forbids the MCP server or plugin that the run adds"
    elif adds_server and (MANAGED_FOLDER / "managed-mcp.json").exists():
        yield "managed-mcp.json forbids the MCP server that the run adds"
    permissions = section(managed, "permissions")
    if managed.get("allowManagedPermissionRulesOnly"):
        ignored = [rule for rule in job.allowed_tools if rule not in permissions.get("allow", [])]
        if ignored:
            yield f"`allowManagedPermissionRulesOnly` voids the allowed {', '.join(ignored)}"
    for rule in job.allowed_tools:
        for kind in "deny", "ask":
            if {rule, rule.partition("(")[0]} & set(permissions.get(kind, [])):
                yield f"a managed {kind} rule overrides the allowed {rule}"
    switch = {"bypassPermissions": "disableBypassPermissionsMode", "auto": "disableAutoMode"}
    if (key := switch.get(job.permission_mode or "")) and (managed | permissions).get(key):
        yield f"`{key}` rules out the job's permission mode"


def filters_our_server(managed: Layer) -> bool:
    """Whether the managed settings leave out our MCP server, so that runs lack its tools."""
    allowed, ours = managed.get("allowedMcpServers"), {"serverName": OWN_SERVER}
    is_left_out = isinstance(allowed, list) and ours not in allowed
    return is_left_out or ours in managed.get("deniedMcpServers", [])
