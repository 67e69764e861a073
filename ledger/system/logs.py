"""Logging to standard error. No line holds a memory's text, so an exception is logged without its message."""

import logging
import traceback

log = logging.getLogger("memseal")


def log_to_stderr(program: str, *, verbose: bool) -> None:
    """Show warnings. `verbose` adds tracebacks and memseal's debug lines, but not libraries', which quote requests."""

    class Formatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            text = f"{program}: {record.getMessage().strip()}"
            error = record.exc_info[1] if record.exc_info else None
            if error:
                text += f": {type(error).__name__}"
            while verbose and error:
                text += f"\nTraceback of {type(error).__name__}:\n{''.join(traceback.format_tb(error.__traceback__))}"
                error = error.__cause__ or error.__context__
            return text.rstrip()

    handler = logging.StreamHandler()
    handler.setFormatter(Formatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    log.setLevel(logging.DEBUG if verbose else logging.WARNING)
