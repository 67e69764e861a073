"""Rank memories for a query: by terms, dates and context, and optionally by embeddings."""
