"""What a person does with spaces: sync them all, invite and join, and run a team. No MCP tool reaches it."""
