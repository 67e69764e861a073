"""Checks and reports. Nothing here writes to a store."""
