"""`timestamp` and `witness`: name the services, and stamp on request."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NotRequired, TypedDict
from urllib.parse import urlsplit

from ledger.audit.stamps.run import share_services, stamp_now
from ledger.audit.stamps.status import ServiceStatus, describe_services, list_warnings
from ledger.errors import InputError, NotFoundError, run, sentences
from ledger.memory.stampers import Service, list_services, with_services
from ledger.memory.store import Store
from ledger.proof.note import to_base64
from ledger.proof.text import quoted, unquote
from ledger.proof.verifier.services import parse_witness_key, read_certificate_file


class TimestampReply(TypedDict):
    status: Literal["stamped", "failed", "refused", "off"]
    """The worst of the services' answers. `refused` is a witness's alarm."""
    services: list[ServiceStatus]
    warning: NotRequired[str]


class WitnessReply(TypedDict):
    status: Literal["ok", "added", "removed"]
    witnesses: list[ServiceStatus]
    logKeys: list[str]
    """The keys that a witness must be given: this store's, and its key in each team."""
    warning: NotRequired[str]


def timestamp(
    stores: Sequence[Store], url: str | None, certificate_files: Sequence[Path], off: bool
) -> TimestampReply:
    if off and (url is not None or certificate_files):
        raise InputError("--off takes no URL and no certificate. Leave those out, or leave out --off.")
    if (url is not None) != bool(certificate_files):
        raise InputError("An authority needs both its URL and --cert with its certificate. Pass both.")
    if off:
        _change(stores, lambda services: [each for each in services if each.key])
        return {"status": "off", "services": describe_services(stores)}
    if url is not None:
        certificates = [to_base64(each) for file in certificate_files for each in read_certificate_file(file)]
        authority = Service(_check_url(url), None, certificates)
        _change(stores, lambda services: [authority, *(each for each in services if each.key)])
    if not stores[0].log.settings.get("stamps"):
        steps = run("timestamp", "URL", "--cert", "FILE") + " or " + run("witness", "add", "URL", "KEY")
        raise InputError("No timestamp authority or witness is set. To name one, " + steps + ".")
    stamp_now(stores)
    services = describe_services(stores)
    found = {service["status"] for service in services}
    reply: TimestampReply = {"status": "stamped", "services": services}
    if "refused" in found:
        reply["status"] = "refused"
    elif "failed" in found:
        reply["status"] = "failed"
    if warnings := list_warnings(services):
        reply["warning"] = sentences(*warnings)
    return reply


def add_witness(stores: Sequence[Store], url: str, key: str) -> WitnessReply:
    """Add a witness, or give a known one another URL. Nothing is sent, since it must first be told of the log."""
    witness = Service(_check_url(url), str(parse_witness_key(key)))
    _change(stores, lambda services: [*(each for each in services if each.key != witness.key), witness])
    return list_witnesses(stores, "added")


def remove_witness(stores: Sequence[Store], key_or_name: str) -> WitnessReply:
    wanted = unquote(key_or_name)
    keys = [each.key for each in list_services(stores[0].log.keys.state()) if each.key]
    if "+" in wanted and wanted not in keys:
        wanted = str(parse_witness_key(wanted))
    found = [key for key in keys if wanted in (key, key.partition("+")[0])]
    step = "To see their keys, " + run("witness", "list") + "."
    if not found:
        raise NotFoundError(f"No witness matches {quoted(wanted)}. " + step)
    if len(found) > 1:
        raise InputError(f"More than one witness matches {quoted(wanted)}. " + step)
    _change(stores, lambda services: [each for each in services if each.key not in found])
    return list_witnesses(stores, "removed")


def list_witnesses(stores: Sequence[Store], status: Literal["ok", "added", "removed"] = "ok") -> WitnessReply:
    witnesses = [service for service in describe_services(stores) if service["kind"] == "witness"]
    states = [store.log.keys.state() for store in stores if store.log.exists()]
    keys = [state.signers[state.current].key for state in states if state.current]
    reply: WitnessReply = {"status": status, "witnesses": witnesses, "logKeys": keys}
    if warnings := list_warnings(witnesses):
        reply["warning"] = sentences(*warnings)
    return reply


def _change(stores: Sequence[Store], update: Callable[[list[Service]], list[Service]]) -> None:
    with stores[0].log.locked() as keys:
        keys.change(lambda state: with_services(state, update(list_services(state))))
    share_services(stores)


def _check_url(pasted: str) -> str:
    url = unquote(pasted)
    with suppress(ValueError):
        parts = urlsplit(url)
        if "@" in parts.netloc:
            raise InputError(
                "The URL has a user name or password, which memseal does not send. Leave it out."
            )
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and re.fullmatch("[!-~]+", url)
        ):
            return url
    raise InputError(f"{quoted(url)} is not a service's URL. Write it like https://example.org/path.")
