"""An MCP server of the user's, with one tool. Its argument is the seconds it takes to start."""

import json
import sys
import time

TOOL = {"name": "total", "description": "Adds up the ledger.", "inputSchema": {"type": "object"}}


def result_of(request):
    if request["method"] == "initialize":
        return {
            "protocolVersion": request["params"]["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "ledger", "version": "1"},
        }
    total = {"content": [{"type": "text", "text": "42 in all"}]}
    return {"tools/list": {"tools": [TOOL]}, "tools/call": total}.get(request["method"])


def server(delay=0):
    """Its entry in Claude Code's configuration."""
    return {"command": sys.executable, "args": [__file__, str(delay)]}


BROKEN = {"command": "/bin/sh", "args": ["-c", "echo no database >&2; exit 1"]}

if __name__ == "__main__":
    time.sleep(float(sys.argv[1]))
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = result_of(request)
            reply = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
