"""`memseal log`: what changed, and who changed it."""

import json
from typing import Any

import click

from ledger.cli.output import count, echo, echo_err, format_content, quote
from ledger.cli.session import Commands, Reply, Session, refuse_blank

_PREVIEW_CHARS = 400
_COUNTED = {"capture": "turn", "put": "key", "delete": "key"}

commands = Commands()


@commands.add(
    "log", "memseal log --since 2026-01-31", "memseal log --id mem_3f2a", "memseal log --session 3f2a91c07d55"
)
@click.option("--since", metavar="DATE", help="Only changes on or after this date or time.")
@click.option("--until", metavar="DATE", help="Only changes on or before this date or time.")
@click.option("--session", metavar="ID", help="Only what this session did.")
@click.option("--id", metavar="ID", help="Only changes to this memory, even a forgotten one.")
@click.option(
    "--limit",
    "-n",
    metavar="N",
    type=int,
    help="At most this many; -1 for all. By default 50, or all with --since, --session or --id.",
)
@click.option("--cursor", metavar="C", help="Go on where an earlier page ended.")
def log(session: Session, /, **options: Any) -> None:
    """List what changed, newest first, and who changed it.

    An import, or an action on more than ten memories, is one line. Receipts, stamps and use counts are no changes.
    """
    for name, value in options.items():
        refuse_blank(f"--{name}", value)
    session.show(session.existing.log(**options), _print_changes)


def _print_changes(reply: Reply) -> None:
    for change in reply["changes"]:
        # The time is whole, so that `--as-of` it includes the change.
        echo(
            "  ".join([change["at"], change["action"], *_describe_subject(change), *_describe_author(change)])
        )
        if "oldContent" in change:
            _print_text(change["oldContent"], "-")
        if "content" in change:
            _print_text(change["content"], "+" if "oldId" in change and "labels" not in change else "|")
        for name, values in change.get("labels", {}).items():
            old, new = (
                "none" if value in (None, []) else json.dumps(value, ensure_ascii=False) for value in values
            )
            echo(f"  {name}: {old} -> {new}")
    if not reply["changes"]:
        echo("No change matches.")
    if "nextCursor" in reply:
        echo_err(f"There are more: add --cursor={reply['nextCursor']}, or raise --limit.")


def _print_text(text: str, sign: str) -> None:
    preview = text if len(text) <= _PREVIEW_CHARS else text[:_PREVIEW_CHARS] + "..."
    print(format_content(preview, f"  {sign} "))


def _describe_subject(change: Reply) -> list[str]:
    fields = []
    if "count" in change:
        fields.append(count(change["count"], _COUNTED.get(change["action"], "memory")))
    if change["id"] is not None:
        is_erased = change.get("erased") and change["action"] != "forget"
        fields.append(quote(change["id"]) + (" (forgotten)" if is_erased else ""))
    if "oldId" in change:
        fields.append(f"was {quote(change['oldId'])}" + (" (forgotten)" if change.get("oldErased") else ""))
    fields += [f"also {action} {number:,}" for action, number in change.get("also", {}).items()]
    if "relation" in change:
        fields.append(f"{quote(change['relation'])} {quote(change['toId'])}")
    if "undoes" in change:
        fields.append(quote(change["undoes"]))
    return fields + [
        f"{name} {quote(change[name])}" for name in ("key", "source", "project") if name in change
    ]


def _describe_author(change: Reply) -> list[str]:
    who = f"by {quote(change['signer'])}" + (f" on {quote(change['machine'])}" if change["machine"] else "")
    fields = [
        who,
        *(f"{name} {quote(change[name])}" for name in ("via", "client", "session") if change.get(name)),
    ]
    if change["space"] != "personal":
        fields.append(f"space {quote(change['space'])}")
    return fields
