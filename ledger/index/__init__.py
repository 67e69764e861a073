"""State derived from the log: tables, fitness, the full-text index and vectors."""
