"""The views' names and columns. This imports nothing, so a tool's description can use it."""

VIEWS: dict[str, tuple[str, ...]] = {
    "memories": (
        "id", "created_at", "content", "tags", "type", "category", "project", "fitness", "access_count",
        "reinforcement_count", "archived", "superseded_by", "source", "signer", "log", "log_index",
    ),
    "relations": ("from_id", "to_id", "relation", "created_at", "signer"),
    "corrections": ("id", "created_at", "mistake", "correction", "lesson", "category", "project", "signer"),
    "events": ("op", "created_at", "target_id", "record", "signer", "log", "log_index"),
    "receipts": ("shown_at", "tool", "client", "session", "memory_id", "rank", "reply_sha256", "log", "log_index"),
}  # fmt: skip
HIDDEN = {"memories": ("space", "via", "session"), "corrections": ("space",)}
"""Columns that `SELECT *` leaves out, so that it gives what it always gave."""


def describe_views() -> str:
    """Return `memories(id, created_at, ...); relations(...); ...`."""
    return "; ".join(f"{name}({', '.join(columns)})" for name, columns in VIEWS.items())
