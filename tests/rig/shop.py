"""An MCP server for Claude Code to use: `look` answers, and `buy` first asks the user."""

import json
import sys
from dataclasses import replace

_SERVER = {"command": sys.executable, "args": [__file__], "alwaysLoad": True}
SHOP = f"--mcp-config={json.dumps({'mcpServers': {'shop': _SERVER}})}"


def once_connected(tool):
    """Replies that use the tool once. The TUI does not wait for a server, so they do."""
    from tests.rig.api import call, look_around, say

    def reply(request):
        if used:
            return say("done")
        if f"mcp__shop__{tool}" not in json.dumps(request.body["tools"]):
            return replace(look_around(), delay=0.2)
        used.append(tool)
        return call(f"mcp__shop__{tool}")

    used = []
    return reply


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def answer(request_id, text):
    send(id=request_id, result={"content": [{"type": "text", "text": text}]})


def serve():
    for message in map(json.loads, sys.stdin):
        match message:
            case {"method": "initialize", "params": {"protocolVersion": version}}:
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
                send(id=message["id"], result={"protocolVersion": version, **about})
            case {"method": "tools/list"}:
                tools = [{"name": n, "inputSchema": {"type": "object"}} for n in ("look", "buy")]
                send(id=message["id"], result={"tools": tools})
            case {"method": "tools/call", "params": {"name": "look"}}:
                answer(message["id"], "plums")
            case {"method": "tools/call"}:
                form = {"type": "object", "properties": {"ok": {"type": "boolean"}}}
                question = {"message": "Pay now?", "requestedSchema": form}
                send(id=f"for {message['id']}", method="elicitation/create", params=question)
            case {"result": {"action": action}}:
                answer(int(message["id"].removeprefix("for ")), action)
            case {"id": request_id}:
                send(id=request_id, error={"code": -32601, "message": "unknown"})


if __name__ == "__main__":
    serve()
