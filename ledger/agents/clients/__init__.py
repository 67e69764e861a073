"""MCP clients' settings and hooks. An edit changes only memseal's own entries."""
