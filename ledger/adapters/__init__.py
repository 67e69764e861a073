"""Agent frameworks' memory on keyed values. Each module needs the extra of its name."""


def explain_missing(extra: str) -> ImportError:
    return ImportError(
        f"ledger.adapters.{extra} needs the extra `{extra}`, which is missing or too old. "
        f'In your clone of memseal, run: pip install ".[{extra}]"'
    )
