"""MCP servers. The SDK is slow to load, so each runs in a process of its own."""
