"""The SQL workspace: the user's own tables, beside read-only views of the verified records."""
