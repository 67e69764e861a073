"""The figures as a Markdown table."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import apsw


class Row(NamedTuple):
    measure: str
    result: str
    target: str = ""
    met: bool | None = None


def ms(seconds):
    if seconds >= 0.999:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.3g} ms"


def at_most_times(measure, ours, base, most, name):
    result = f"{ms(ours)}, {ours / base:.2f} × {name} ({ms(base)})"
    return Row(measure, result, f"≤ {most} ×", ours <= most * base)


def format_table(rows):
    verdicts = {True: "yes", False: "**no**", None: ""}
    heads = ("Measure", "Result", "Target", "Met")
    lines = [(*row[:3], verdicts[row.met]) for row in rows]
    widths = [max(map(len, column)) for column in zip(heads, *lines, strict=True)]
    return "\n".join(
        "| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)) + " |"
        for line in (heads, ["-" * width for width in widths], *lines)
    )


def describe_setting(bench):
    peers = "".join(f", {name} {version}" for name, version in sorted(bench.versions.items()))
    return (
        f"{_processor()}, {os.cpu_count()} cores, load {os.getloadavg()[1]:.1f}, {platform.system()}, "
        f"Python {platform.python_version()}, SQLite {apsw.sqlite_lib_version()}{peers}."
    )


def _processor():
    with suppress(OSError):
        if named := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return named[1]
    return platform.machine()
