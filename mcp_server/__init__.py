"""memseal's MCP front end: tool definitions and transports."""
