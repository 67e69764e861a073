"""Copies unsigned files into the store's own log."""
