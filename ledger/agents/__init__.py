"""The agent clients: their hooks, and their settings."""
