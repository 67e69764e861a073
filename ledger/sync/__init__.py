"""Other machines and people."""
