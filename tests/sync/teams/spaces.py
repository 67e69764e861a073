"""Helpers for the tests of encrypted spaces."""

import io
import shutil
from contextlib import suppress

from ledger.proof.record import canonical
from ledger.sync.membership import age
from ledger.sync.membership.signers import load_membership
from ledger.sync.rosters import list_paths
from tests.insides import synced_store

TEAM, PROJECT = "backend", "acme/shop"


def membership_of(ledger):
    return load_membership(synced_store(ledger))


def signing_key(ledger):
    keys = synced_store(ledger).log.keys
    return keys.signing_key(keys.state().current)


def folder_of(place, ledger):
    return place / signing_key(ledger).name.partition("/")[2]


def entry_of(ledger):
    return ledger.status()["spaces"][-1]


def members_of(ledger):
    return sorted(person["name"] for person in entry_of(ledger)["people"] if not person["removed"])


def texts(ledger):
    return sorted(entry["content"] for entry in ledger.timeline(limit=-1, include_content=True)["entries"])


def write(ledger, text):
    """Store a memory of the team's project, sync, and return its id."""
    id = ledger.remember(text, project=PROJECT)["id"]
    ledger.sync()
    return id


def admit(admin, ledger, name, machine=None):
    ledger.join(admin.invite(team=TEAM, name=name)["code"], machine=machine or f"{name}-pc")
    admin.sync()
    assert ledger.sync()["problems"] == []
    return ledger


def form_team(machine, place, *names):
    admin, *others = ledgers = [machine(name) for name in names]
    admin.team_create(TEAM, place, projects=[PROJECT], person=names[0])
    for name, ledger in zip(names[1:], others, strict=True):
        admit(admin, ledger, name)
    for ledger in others[:-1]:
        ledger.sync()
    return ledgers


def pair(first, second, machine):
    asked = second.join(first.invite()["code"], own=True, machine=machine)
    first.sync(admit=asked["fingerprint"])
    assert second.sync()["problems"] == []
    return second


def settle(*ledgers):
    """Sync in turn, until each machine has had a round in which it changed nothing at the location."""
    unaware = list(ledgers)
    for ledger in ledgers * 4:
        if ledger in unaware:
            reply = ledger.sync()
            assert reply["problems"] == []
            if reply["filesWritten"] or reply["filesRemoved"]:
                unaware = list(ledgers)
            else:
                unaware = [each for each in unaware if each is not ledger]
    assert not unaware, "They do not settle."


def decrypt(content, secrets):
    """Return as much of a file as these secrets open."""
    out = io.BytesIO()
    with suppress(age.DecryptError):
        age.decrypt_stream(io.BytesIO(content), out, secrets)
    return out.getvalue()


def readable(place, ledger):
    """Return all that a machine's secrets open in a folder."""
    secrets = [*membership_of(ledger).branch["secrets"], membership_of(ledger).identity]
    return b"".join(decrypt(path.read_bytes(), secrets) for path in place.rglob("*.age")).decode()


def plant_roster(place, branch, recipients=None):
    members = branch["chain"][-1]["roster"]["members"].values()
    path = place / list_paths(branch)[-1]
    path.write_bytes(age.encrypt(canonical(branch), recipients or [each["recipient"] for each in members]))
    return path


def said(reply):
    return " ".join([*reply["problems"], *reply["warnings"]])


def lose_keys(machine, ledger):
    """Delete a machine's key directory, and open its store again."""
    ledger.close()
    shutil.rmtree(ledger.key_dir)
    return machine(ledger.key_dir.parent.name)


def recover_all(ledger, **options):
    """Recover, and accept every key that is found."""
    found = ledger.recover(dry_run=True, **options)["keys"]
    return ledger.recover(accept_keys=[each["key"] for each in found], **options)
