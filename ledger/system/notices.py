"""Tell a prompt that the client wrote from the user's. Every hook imports this, so it imports nothing."""

_OPENINGS = ("<task-notification>", "<subagent_notification>", "<system_notification>", "<teammate-message")


def is_notice(text: str) -> bool:
    """Return whether the client wrote a prompt, to report on work in the background."""
    return text.lstrip().startswith(_OPENINGS)
