"""How much time, memory and parallelism a statement gets."""

import os
import re
from dataclasses import dataclass

from ledger.errors import InputError

SECONDS = 5
MAX_VALUE_BYTES = 64 << 20
MIN_MEMORY = 16_000_000
MEMORY_VARIABLES = ("MEMSEAL_SQL_MEMORY", "DUCKPOND_MEMORY_LIMIT")
THREADS_VARIABLES = ("MEMSEAL_SQL_THREADS", "DUCKPOND_THREADS")
DEFAULT_MEMORY = "4GB"
DEFAULT_THREADS = "4"


@dataclass(frozen=True)
class Limits:
    memory: int
    threads: int
    seconds: float = SECONDS


def read_limits() -> Limits:
    name, text = _read_setting(MEMORY_VARIABLES, DEFAULT_MEMORY)
    size = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) *(?:([KMGT])(I?))?B?", text.upper())
    memory = 0.0
    if size:
        number, prefix, is_binary = size.groups("")
        base = 1024 if is_binary else 1000
        memory = float(number) * base ** ("", "K", "M", "G", "T").index(prefix)
    if memory < MIN_MEMORY:
        raise InputError(f"{name} is {text!r}. Set it to a size of 16MB or more, such as 512MB or 4GB.")
    name, text = _read_setting(THREADS_VARIABLES, DEFAULT_THREADS)
    if not re.fullmatch(r"[1-9][0-9]{0,3}", text):
        raise InputError(f"{name} is {text!r}. Set it to a number of threads, such as 4.")
    return Limits(min(int(memory), 1 << 62), int(text))


def out_of_time(limits: Limits) -> InputError:
    return InputError(
        f"The statement was stopped at the limit of {limits.seconds:g} seconds, and changed nothing. "
        "Narrow it with WHERE or LIMIT, and make sure that recursion ends.",
        code="limit_exceeded",
    )


def out_of_memory(limits: Limits) -> InputError:
    return InputError(
        f"The statement needs more than its {limits.memory / 1e6:,.0f} MB of memory, and changed nothing. "
        f"Ask for fewer rows or columns, or raise {MEMORY_VARIABLES[0]}.",
        code="limit_exceeded",
    )


def _read_setting(names: tuple[str, ...], default: str) -> tuple[str, str]:
    found = ((name, os.environ.get(name, "").strip()) for name in names)
    return next(((name, text) for name, text in found if text), (names[0], default))
