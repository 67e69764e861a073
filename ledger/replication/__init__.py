"""Moving memories between stores and tools: export, import, trust, sync and recovery."""
