"""`memseal setup`: adds the server to an MCP client's settings, and changes nothing else there."""
