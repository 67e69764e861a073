"""The flags and variables of `memseal-mcp`."""

import argparse
import ipaddress
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ledger.errors import InputError
from ledger.memory.author import POLICIES, check_policy
from ledger.system.logs import log
from ledger.system.paths import read_variable
from mcp_server import agent
from mcp_server.tools import FORGET, Tool, choose_tools

PROFILES = ("full", "agent")
EXAMPLES = """\
examples:
  memseal-mcp                       serve one client over stdio
  memseal-mcp --profile agent       the same, with few tools and short replies
  memseal-mcp --tools core --ui     offer eight tools, and run the viewer
  memseal-mcp -t http -p 3000       serve several clients at http://127.0.0.1:3000/mcp
"""

# The prefixes of memory-mcp-server's variables that have no effect here, and what to use instead.
_IGNORED_VARIABLES = {
    "DUCKPOND_(S3|R2)_": "To keep memories in a bucket, set the AWS_* variables and run "
    "`memseal sync s3://BUCKET/PREFIX --encrypt`.",
    "DUCKPOND_(OAUTH|BASIC_AUTH)_": "HTTP clients need a bearer token: "
    "run `memseal token add`, or set MEMSEAL_TOKEN.",
}


@dataclass(frozen=True)
class HttpOptions:
    host: str
    port: int
    allowed_hosts: tuple[str, ...]
    needs_token: bool
    # The token from the environment and, if it is not for the server's own user, whose it is.
    token: str | None
    token_user: str | None


@dataclass(frozen=True)
class Options:
    tools: dict[str, Tool]
    """Those that are listed."""
    answering: dict[str, Tool]
    profile: str
    secrets: str
    strict_receipts: bool
    hooks: bool
    read_only: bool
    auto_decay: bool
    multi_user: bool
    verbose: bool
    user: str | None
    data_dir: str | None
    key_dir: str | None
    ui_port: int | None
    http: HttpOptions | None


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="memseal-mcp",
        description="Serve memseal's memory to MCP clients.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-t", "--transport", choices=("stdio", "http"), default="stdio", help="how clients connect (stdio)")
    add("-p", "--port", type=_port, default=3000, help="the HTTP port; 0 takes a free one (3000)")
    add("--host", default="127.0.0.1", help="the address that HTTP listens on (127.0.0.1)")
    add("--allowed-host", action="append", metavar="NAME", help="a host name that clients use; repeatable")
    add("--no-auth", action="store_true", help="serve HTTP without tokens; on loopback only")
    add("--ui", action="store_true", help="run the viewer beside the server")
    add("--ui-port", type=_port, default=4000, metavar="PORT", help="the viewer's port (4000)")
    add("--ui-internal-port", type=_port, metavar="PORT", help="ignored; for memory-mcp-server's configs")
    add("--profile", choices=PROFILES, help="agent: few tools, short replies, only relevant results (full)")
    add("--secrets", choices=POLICIES, help="what a write does with a suspected secret (screen)")
    add(
        "--strict-receipts",
        action="store_true",
        help="put each reply's receipt on disk before the reply is sent",
    )
    add(
        "--hooks",
        action="store_true",
        help="the client has hooks, so do not ask the model to do their work",
    )
    add("--tools", metavar="all|core|NAME,...", help="which tools to offer (all, or the profile's)")
    add("--read-only", action="store_true", help="offer no tool that writes, and write nothing to the ledger")
    add("--allow-forget", action="store_true", help="offer the forget tool, which erases memories")
    add("--auto-decay", action="store_true", help="run decay_fitness once a day")
    add("--user", help="which store to serve (default)")
    add("--multi-user", action="store_true", help="let the model reach any user's store, by passing userId")
    add("--data-dir", metavar="DIR", help="where the stores are")
    add("--key-dir", metavar="DIR", help="where the keys, trusted signers and anchors are")
    add("--verbose", action="store_true", help="log each call, with tracebacks and no memory text")
    return parser


def read_options(argv: Sequence[str] | None = None) -> Options:
    flags = parser().parse_args(argv)
    ui_variable = read_variable("MEMSEAL_UI", "DUCKPOND_UI_ENABLED") or ""
    ui = flags.ui or ui_variable.lower() in ("1", "true", "yes", "on")
    profile = flags.profile or (read_variable("MEMSEAL_PROFILE") or "full").strip().lower()
    if profile not in PROFILES:
        raise InputError(f"MEMSEAL_PROFILE is {profile!r}. Set it to full or agent.")
    if flags.strict_receipts and flags.read_only:
        raise InputError(
            "A read-only server writes no receipts. Drop --strict-receipts, or drop --read-only."
        )
    choice = "all" if flags.tools is None else flags.tools
    tools = answering = choose_tools(choice, read_only=flags.read_only, allow_forget=flags.allow_forget)
    if profile == "agent":
        listed = set(answering)
        if flags.tools is None:
            listed = agent.list_names(has_hooks=flags.hooks) | {FORGET.name}
        tools = {name: agent.describe(tool) for name, tool in answering.items() if name in listed}
    return Options(
        tools=tools,
        answering=answering,
        profile=profile,
        secrets=check_policy(flags.secrets),
        strict_receipts=flags.strict_receipts,
        hooks=flags.hooks,
        read_only=flags.read_only,
        auto_decay=flags.auto_decay and not flags.read_only,
        multi_user=flags.multi_user,
        verbose=flags.verbose,
        user=flags.user,
        data_dir=flags.data_dir,
        key_dir=flags.key_dir,
        ui_port=flags.ui_port if ui else None,
        http=_read_http_options(flags) if flags.transport == "http" else None,
    )


def warn_of_ignored_variables() -> None:
    """Log their names. The values are secrets."""
    for prefix, advice in _IGNORED_VARIABLES.items():
        if names := sorted(name for name in os.environ if re.match(prefix, name) and read_variable(name)):
            log.warning("Ignoring %s. %s", ", ".join(names), advice)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _read_http_options(flags: argparse.Namespace) -> HttpOptions:
    host = flags.host.strip("[]")
    allowed_hosts = tuple(flags.allowed_host or ())
    if flags.no_auth and not all(map(is_loopback, (host, *allowed_hosts))):
        raise InputError(
            "--no-auth works on loopback only, since anyone who reached the server could read every memory. "
            "Drop --no-auth, or drop --host and --allowed-host."
        )
    return HttpOptions(
        host=host,
        port=flags.port,
        allowed_hosts=allowed_hosts,
        needs_token=not flags.no_auth,
        token=read_variable("MEMSEAL_TOKEN", "DUCKPOND_BEARER_TOKEN"),
        token_user=read_variable("DUCKPOND_BEARER_TOKEN_USER_ID"),
    )


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port; use a number from 0 to 65535")
    return int(text)
