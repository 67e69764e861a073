"""Seeded runs of five machines: python -m tests.soak.teams [RUNS [STEPS [FIRST_SEED]]]

Files come late or in part, backups are restored, machines are cloned, and folders move. Two runs in three are a
team's, and the third is one person's. Each goes through a folder, and every fourth also through a real S3 server.
After a mishap, the people do only what the errors suggest.
"""

import io
import os
import random
import re
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

from ledger import InputError, IntegrityError, Ledger, MemsealError, StorageError
from ledger.proof.record import content_hash
from ledger.store.state import fingerprint
from ledger.sync.membership.messages import origin_of
from ledger.sync.membership.state import read_membership
from ledger.sync.remotes.base import open_remote
from ledger.sync.rosters import list_paths
from tests.insides import spaces_of, synced_ledger, synced_store
from tests.store.edits import raises
from tests.sync.seaweed import BUCKET, Seaweed
from tests.sync.sharing import holding, sync_together
from tests.sync.teams.spaces import PROJECT, TEAM, decrypt, entry_of, settle, texts, write

PEOPLE = ("Annika", "Benedikt", "Chandra", "Dmitri", "Esperanza")
TOKEN = "k3Zr8QwLm2Xv9TbN"
TEXT = re.compile(rb"memory number \d+\.")
FORGET = re.compile(rb'"op":"forget","target":\{"id":"(\w+)"')
MAX_CLONES = 2
WEIGHTS = {"sync": 30, "remember": 22, "keep_personal": 4, "rate": 6, "forget": 8, "join": 6}
WEIGHTS |= {"remove": 2, "leave": 1, "recover": 2, "hand_over": 2}
WEIGHTS |= {"back_up": 6, "restore": 6, "clone": 1, "move_location": 1, "move_store": 1}


class Weather:
    """Makes remotes unreliable, and keeps every file that was ever written."""

    def __init__(self, rng):
        self.rng, self.is_bad, self.written, self.undeleted = rng, False, [], []
        self.spares_rosters = False

    def open(self, *args, **options):
        return _Unreliable(open_remote(*args, **options), self)

    def strikes(self, chance):
        return self.is_bad and self.rng.random() < chance


class _Unreliable:
    def __init__(self, remote, weather):
        self._remote, self._weather, self._partial = remote, weather, set()

    def listing(self):
        weather = self._weather
        while weather.undeleted and not weather.strikes(0.7):
            self._remote.remove(weather.undeleted.pop())
        files = self._remote.listing()
        # Names are random, so a chance for each would make the run depend on them.
        faults = random.Random(weather.rng.random())
        chance = 0.2 if weather.strikes(0.4) else 0
        exposed = [path for path in files if not (weather.spares_rosters and path.startswith("roster/"))]
        self._partial = {path for path in exposed if faults.random() < chance}
        late = {path for path in exposed if faults.random() < chance}
        files |= {path: files[path] + "-" for path in self._partial}
        return {path: stamp for path, stamp in files.items() if path not in late}

    def peek(self, path, size):
        content = self._remote.peek(path, size)
        return content[: len(content) // 2] if path in self._partial else content

    @contextmanager
    def read(self, path):
        yield io.BytesIO(self.peek(path, 1 << 24))

    def write(self, path, content):
        self._weather.written.append(content.read())
        self._weather.undeleted = [each for each in self._weather.undeleted if each != path]
        self._partial.discard(path)
        content.seek(0)
        return self._remote.write(path, content)

    def remove(self, path):
        if self._weather.strikes(0.2):
            self._weather.undeleted.append(path)
        else:
            self._remote.remove(path)


class Machine:
    """A pair of directories, and the ledger that is open on them."""

    def __init__(self, folder, person, family=None):
        self.folder, self.person, self.family = folder, person, family or folder.name
        self.data, self.keys = folder / "data", folder / "keys"
        self.backups = []  # each one's folder, and the key that was the member then
        self.is_copy = False  # it was restored or cloned
        self.is_told_to_join = False
        self.open()

    def __repr__(self):
        return f"{self.person} on {self.folder.name}"

    def open(self):
        self.ledger = Ledger(self.data, self.keys, project=PROJECT)

    @contextmanager
    def closed(self):
        self.ledger.close()
        yield
        self.open()

    @property
    def membership(self):
        with suppress(MemsealError):
            return read_membership(synced_store(self.ledger).log.keys.state())
        return None

    @property
    def key(self):
        return self.membership.key if self.membership else None

    @property
    def state(self):
        return entry_of(self.ledger)["state"] if self.membership else None

    def list_keys(self):
        return {self.key, *(key for _, key in self.backups)} - {None}

    def read_files(self):
        """Return the bytes of its logs, of the records that wait to be copied, and of its lists of erased leaves."""
        self.ledger.close()
        paths = [
            *self.data.rglob("ledger.db*"),
            *self.keys.glob("stores/*/cut/*"),
            *self.keys.glob("stores/*/erased"),
        ]
        return b"".join(path.read_bytes() for path in paths)


class Run:
    """A team of five people, one of whom has two machines."""

    team = TEAM
    names = (*PEOPLE, PEOPLE[1])
    left_out = ()

    def __init__(self, folder, location, seed, stack):
        self.rng, self.location, self.folder = random.Random(seed), location, folder
        self.weather = Weather(random.Random(seed))
        stack.enter_context(mock.patch("ledger.sync.round.open_remote", self.weather.open))
        stack.callback(self.close)
        self.machines = [Machine(folder / str(n), name) for n, name in enumerate(self.names)]
        self.inside, self.outside, self.gone = self.machines[:1], self.machines[1:], []
        self.count = 0
        self.personal = {}  # each text's machine
        self.shared = {}  # each text's machine, and the keys that it knew to be removed
        self.forgotten = {}  # the machine that forgot each text, and the text's id
        self.unsure = set()  # the texts that need be neither kept nor gone
        self.secrets = {}  # all that each key ever had
        self.ousted = set()  # the keys that were removed against their will
        self.expelled = set()  # every key of those people and of leavers, which a backup may bring back
        self.leavers_knew = []  # an admin may hand over and leave before any other machine has synced
        self.done, self.trace = Counter(), []

    def close(self):
        for machine in self.machines:
            machine.ledger.close()

    def text(self):
        self.count += 1
        return f"memory number {self.count:04}."

    def found(self, ledger):
        for machine in self.machines:
            self.personal[text := self.text()] = machine
            machine.ledger.remember(text)
        ledger.team_create(TEAM, self.location, projects=[PROJECT], person=PEOPLE[0])

    def start(self):
        self.found(self.inside[0].ledger)
        for _ in range(4):
            self.act("join")
        for machine in self.inside * 2:
            self.sync(machine)
        for machine in self.inside:
            self.back_up(machine)
        self.weather.is_bad = True
        for _ in range(4):
            self.remember()
        if self.team:
            self.act("remove")  # so that even a short run has one

    @property
    def latest(self):
        """The membership with the longest chain that any machine has, or had when it left."""
        known = [each.membership for each in self.machines] + self.leavers_knew
        return max(filter(None, known), key=lambda each: len(each.chain))

    def list_admins(self):
        admin = self.latest.tip["admin"]
        return [machine for machine in self.inside if machine.key == admin]

    @property
    def admin(self):
        admins = self.list_admins()
        assert admins, "There is no admin."
        return admins[0]

    def use(self, machine):
        """Return its ledger. Two copies of a key that sign before they see each other's roster need a person."""
        self.weather.spares_rosters = machine.is_copy or not self.team
        return machine.ledger

    def note(self, *what):
        self.trace.append(" ".join(map(str, what)))

    # What people do when something fails.

    def sync(self, machine=None):
        """Sync, and follow the advice of what fails. Return the reply, or None if there is none."""
        machine = machine or self.rng.choice(self.inside + self.gone)
        ledger = self.use(machine)
        if self.team and not spaces_of(ledger).teams():
            return None
        try:
            reply = ledger.sync(team=self.team)
            said = " ".join(reply["problems"])
        except MemsealError as error:
            reply, said = None, str(error)
        self.note("  sync", machine, said, reply and reply["changes"] + reply["warnings"])
        if machine.membership and machine.membership.branch:
            self.secrets[machine.key] = machine.membership.branch["secrets"]
        location = synced_store(ledger).log.settings.get("sync")
        if "memseal recover" in said:
            if not self.weather.strikes(0.7):
                self.accept_and_recover(machine, self.team)
        elif location and location != self.location:
            assert reply is None, f"{machine} syncs with a location that has moved."
            try:
                ledger.sync(self.location, team=self.team)
            except MemsealError as error:
                said = str(error)
        elif reply and not said and not self.weather.is_bad and self.is_told_of_other_keys(machine):
            self.accept_and_recover(machine, self.team)
            reply = None
        machine.is_told_to_join = "memseal join" in said or (machine.is_told_to_join and not location)
        return reply

    def is_told_of_other_keys(self, machine):
        problems = synced_ledger(machine.ledger).status()["problems"]
        return any(each["kind"] == "untrusted" and "memseal recover" in each["message"] for each in problems)

    def accept_and_recover(self, machine, team):
        ledger = self.use(machine)
        try:
            plan, salvage = ledger.recover(team=team, dry_run=True), False
        except IntegrityError as error:  # the two directories are of different branches of a retired key
            if "--salvage" not in str(error):
                raise
            plan, salvage = ledger.recover(team=team, dry_run=True, salvage=True), True
            self.done["salvage"] += 1
        keys = [found["key"] for found in plan["keys"]]
        reply = ledger.recover(team=team, accept_keys=keys, salvage=salvage)
        self.note("  recover", machine, team, reply["reason"])
        self.done["recover"] += 1

    def mend_personal(self, machine):
        """A team member's personal store has no other copy, so a restore may leave `recover` as the only step."""
        for problem in machine.ledger.status()["problems"] if self.team else ():
            if not problem["message"].startswith("Team") and problem["kind"] in (
                "behind",
                "forked",
                "foreign",
            ):
                self.accept_and_recover(machine, None)
                return

    @contextmanager
    def tolerating_failure(self):
        try:
            yield
        except (InputError, IntegrityError, StorageError) as error:
            self.note("  failed:", error)

    def invite(self, machine):
        """Return whether the machine has asked to join. Bad weather can stop either side."""
        with self.tolerating_failure():
            code = self.use(self.admin).invite(team=TEAM, name=machine.person)["code"]
            return self.ask(machine, code)["status"] != "failed"
        return False

    def ask(self, machine, code):
        self.note("  join", machine)
        try:
            return self.use(machine).join(code, own=not self.team)
        except MemsealError as error:
            if "memseal recover" in str(error):
                self.accept_and_recover(machine, self.team)
            elif "memseal sync --off" in str(error):
                machine.ledger.sync_off()
            raise

    # The steps of a run. Each returns whether it happened.

    def write(self, machine, text, **options):
        """Return the reply to a `remember`, or None if it was refused."""
        try:
            return self.use(machine).remember(text, **options)
        except IntegrityError:
            self.sync(machine)
            return None

    def remember(self, machine=None):
        machine, text = machine or self.rng.choice(self.inside + self.gone), self.text()
        if not (reply := self.write(machine, text)):
            return False
        self.note("  wrote", machine, text)
        if not self.team or reply.get("space") == TEAM:
            membership = machine.membership
            self.shared[text] = (
                machine,
                set(membership.tip["removed"] if membership and membership.branch else ()),
            )
            if machine in self.gone or machine.key in self.expelled:
                self.unsure.add(text)
        else:  # it has not joined yet, or has left
            self.personal[text] = machine
        return True

    def keep_personal(self):
        machine, text = self.rng.choice(self.inside), self.text()
        kind = self.rng.choice([{"type": "preference", "project": PROJECT}, {"private": True}, None])
        if self.write(machine, text if kind else f"{text} The password is {TOKEN}", **kind or {}):
            self.personal[text] = machine

    def list_entries(self, machine):
        entries = machine.ledger.timeline(limit=-1, include_content=True)["entries"]
        return [entry for entry in entries if not self.team or entry.get("space") == TEAM]

    def choose_memory(self, machine):
        known = sorted(self.list_entries(machine), key=lambda entry: entry["content"])
        return known and self.rng.choice(known)

    def rate(self):
        machine = self.rng.choice(self.inside + self.gone)
        with suppress(InputError, IntegrityError):
            if chosen := self.choose_memory(machine):
                self.rng.choice([machine.ledger.reinforce, machine.ledger.deprecate])(chosen["id"])

    def forget(self):
        machine = self.rng.choice(self.inside + self.gone)
        for _ in range(3):
            with suppress(InputError, IntegrityError):  # it is someone else's
                if chosen := self.choose_memory(machine):
                    machine.ledger.forget(chosen["id"])
                    self.note("  forgot", machine, chosen["content"])
                    self.forgotten.setdefault(chosen["content"], (machine, chosen["id"]))
                    if machine in self.gone or machine.key in self.expelled:
                        self.unsure.add(chosen["content"])
                    return True
        return False

    def join(self):
        candidates = self.outside or [each for each in self.gone if each.state != "leaving"]
        if not candidates or not self.invite(machine := self.rng.choice(candidates)):
            return False
        (self.outside or self.gone).remove(machine)
        self.inside.append(machine)
        if self.rng.random() < 0.7:
            self.sync(self.admin)
            self.sync(machine)
        return True

    def choose_member(self):
        admin = self.admin
        members = [each for each in self.inside if each.person != admin.person and each.state == "member"]
        return len(self.inside) > 3 and members and self.rng.choice(members)

    def excuse_unreceived(self, machines):
        """A removal that a person asked for cuts what the admin has not received from these machines."""
        received = set()
        with suppress(IntegrityError):
            received = {entry["content"] for entry in self.list_entries(self.admin)}
        written = {text for text, (machine, _) in self.shared.items() if machine in machines}
        forgotten = {text for text, (machine, _) in self.forgotten.items() if machine in machines}
        self.unsure |= (written - received - self.forgotten.keys()) | (forgotten & received)

    def reach_location(self, machine):
        """Follow a move before signing, or two copies of the admin would sign different rosters."""
        if synced_store(machine.ledger).log.settings.get("sync") != self.location:
            self.sync(machine)
        return synced_store(machine.ledger).log.settings.get("sync") == self.location

    def publish(self, admin):
        """Sync again if the reply said that the others see the change only then."""
        for _ in range(10):
            if list_paths(admin.membership.branch)[-1] not in self.open_location().listing():
                self.sync(admin)

    def remove(self):
        if (
            not (machine := self.choose_member())
            or not self.reach_location(self.admin)
            or self.admin.state != "admin"
        ):
            return False
        with self.tolerating_failure():
            self.use(admin := self.admin).team_remove(TEAM, machine.person)
            self.publish(admin)
            theirs = [each for each in self.machines if each.person == machine.person]
            self.note("  removed", theirs)
            self.gone += [each for each in theirs if each in self.inside]
            self.inside = [each for each in self.inside if each not in theirs]
            self.ousted |= {each.key for each in theirs if each.key in self.latest.tip["removed"]}
            self.expelled |= {key for each in theirs for key in each.list_keys()}
            self.excuse_unreceived(theirs)
            return True
        return False

    def leave(self):
        if not (machine := self.choose_member()) or machine.is_copy:  # a copy's `leave` removes the other too
            return False
        with self.tolerating_failure():
            membership = machine.membership
            self.use(machine).team_leave(TEAM)
            self.leavers_knew.append(membership)
            self.note("  left", machine)
            self.expelled |= machine.list_keys()
            self.inside.remove(machine)
            self.gone.append(machine)
            return True
        return False

    def recover(self):
        if (machine := self.rng.choice(self.inside)).state not in ("member", "admin"):
            return False
        self.accept_and_recover(machine, self.team)
        return False  # it is counted there

    def hand_over(self):
        is_quiet = all(each.state in ("member", "admin") for each in self.inside)
        if not (is_quiet and (machine := self.choose_member()) and self.reach_location(self.admin)):
            return False
        with self.tolerating_failure():
            self.use(admin := self.admin).team_admin(TEAM, machine.key)
            self.publish(admin)
            return True
        return False

    def back_up(self, machine=None):
        machine = machine or self.rng.choice(self.inside)
        folder = (
            self.folder.with_name(f"{self.folder.name}-backups")
            / f"{machine.folder.name}-{len(machine.backups)}"
        )
        machine.backups.append((folder, machine.key))
        with machine.closed():
            shutil.copytree(machine.data, folder / "data")
            shutil.copytree(machine.keys, folder / "keys")
        return True

    def restore(self):
        machine = self.rng.choice(self.inside)
        if not machine.backups:
            return False
        folder, key = self.rng.choice(machine.backups[-3:])
        which = self.rng.choice([["data"], ["keys"], ["data", "keys"], ["data", "keys"]])
        if "keys" in which and key != machine.key and self.list_admins() == [machine]:
            which = ["data"]  # nothing can bring back the only copy of the admin's key
        self.put_back(machine, folder, which)
        if self.rng.random() < 0.15 and machine.state in ("member", "admin"):
            self.accept_and_recover(machine, self.team)
        return True

    def put_back(self, machine, folder, which):
        self.note("  restore", machine, folder.name, which)
        before = self.list_traces()
        with machine.closed():
            for name in which:
                shutil.rmtree(getattr(machine, name))
                shutil.copytree(folder / name, getattr(machine, name))
        machine.is_copy = True
        destroyed = before - self.list_traces()
        self.unsure |= {text for kind, text in destroyed if kind == "forget" or text not in self.forgotten}
        self.done["destroyed"] += len({text for _, text in destroyed})
        self.done[f"restore {' and '.join(which)}"] += 1
        self.mend_personal(machine)

    def list_traces(self):
        """Return each memory and each `forget` that the location or a member has. Backups do not count."""
        content = self.read_location() + b"".join(machine.read_files() for machine in self.inside)
        everywhere = content + b"".join(machine.read_files() for machine in self.outside + self.gone)
        texts = {text.decode() for text in TEXT.findall(content)}
        texts |= {text.decode() for text in TEXT.findall(everywhere)} & self.personal.keys()
        ids = {id.decode() for id in FORGET.findall(content)}
        forgets = {
            text
            for text, (_, id) in self.forgotten.items()
            if id in ids or fingerprint(content_hash(text)).encode() in content
        }
        return {("memory", text) for text in texts} | {("forget", text) for text in forgets}

    def open_location(self, location=None, create=False):
        return open_remote(
            location or self.location, spaces_of(self.machines[0].ledger).paths, "run", create=create
        )

    def read_location(self):
        remote, secrets = self.open_location(), self.latest.branch["secrets"]
        paths = remote.listing().keys() - set(self.weather.undeleted)
        return b"".join(decrypt(remote.peek(path, 1 << 24), secrets) for path in sorted(paths))

    def clone(self):
        if len(self.machines) >= len(self.names) + MAX_CLONES:
            return False
        original, folder = self.rng.choice(self.inside), self.folder / str(len(self.machines))
        with original.closed():
            shutil.copytree(original.data, folder / "data")
            shutil.copytree(original.keys, folder / "keys")
        shutil.rmtree(folder / "keys" / "paths")  # on another host, the original's paths would not be in use
        twin = Machine(folder, original.person, original.family)
        original.is_copy = twin.is_copy = True
        self.note("  clone", original, twin)
        self.machines.append(twin)
        self.inside.append(twin)
        return True

    def move_location(self):
        old, self.location = self.location, f"{self.location}m"
        if old.startswith("s3://"):
            source, target = self.open_location(old), self.open_location()
            for path in source.listing():
                target.write(path, io.BytesIO(source.peek(path, 1 << 24)))
                source.remove(path)
        else:
            os.rename(old, self.location)
        return True

    def move_store(self):
        machine = self.rng.choice(self.inside)
        self.note("  move", machine)
        with machine.closed():
            machine.data = machine.data.rename(f"{machine.data}m")
        return True

    def play(self, steps):
        weights = {name: weight for name, weight in WEIGHTS.items() if name not in self.left_out}
        for act in self.rng.choices(list(weights), list(weights.values()), k=steps):
            self.act(act)

    def act(self, name):
        self.note(name)
        if getattr(self, name)():
            self.done[name] += 1

    # The end of a run.

    def needs_code(self, machine, reply):
        """It is not in the space, its sync says to get a code, or the key that invited it can no longer admit it."""
        if not (membership := machine.membership):
            return True
        if membership.joining:
            return reply is not None or machine.is_told_to_join
        return machine.is_told_to_join or "new code" in " ".join(reply["problems"] if reply else ())

    def is_still(self, reply):
        if not reply or reply["problems"] or reply["changes"] or reply["sent"] or reply["received"]:
            return False
        # Two copies of the admin's key each write the notices of removal again, which neither can read.
        has_twin = sum(each.key == self.latest.tip["admin"] for each in self.inside) > 1
        return has_twin or reply["status"] == "unchanged"

    def settle(self):
        self.weather.is_bad = False
        leavers = [each for each in self.gone if each.state == "leaving"]
        for _ in range(15):
            self.note("settle")
            self.sync(self.admin)
            replies = [self.sync(machine) for machine in self.inside]
            for machine in leavers:
                self.sync(machine)
            pairs = zip(self.inside, replies, strict=True)
            invited = [self.invite(machine) for machine, reply in pairs if self.needs_code(machine, reply)]
            is_still = all(map(self.is_still, replies))
            if is_still and not invited and all(each.state in ("member", "admin") for each in self.inside):
                return replies
        raise AssertionError(f"It does not settle: {[reply and reply['problems'] for reply in replies]}")

    def describe(self, machine):
        entries = self.list_entries(machine)
        described = [
            (e["content"], e["id"], e.get("fitness"), bool(e.get("archived")), bool(e.get("supersededBy")))
            for e in entries
        ]
        return sorted(described)

    def check(self):
        replies, expected = self.settle(), self.describe(self.admin)
        assert self.admin.state == "admin"
        for machine, reply in zip(self.inside, replies, strict=True):
            assert [w for w in reply["warnings"] if "The request" not in w] == [], (
                machine,
                reply["warnings"],
            )
            assert machine.membership.tip == self.latest.tip, machine
            assert self.describe(machine) == expected, (machine, set(self.describe(machine)) ^ set(expected))
            audit = synced_ledger(machine.ledger).audit()
            assert audit["valid"] and "warning" not in audit, (machine, audit)

        kept = {text for text, *_ in expected}
        lost = self.shared.keys() - self.forgotten.keys() - self.unsure - kept
        assert not lost, f"Lost: {sorted(lost)}"
        assert kept <= self.shared.keys(), kept - self.shared.keys()
        now = self.read_location()
        assert all(text.encode() in now for text in kept)
        back = [text for text in self.forgotten.keys() - self.unsure if text in kept or text.encode() in now]
        assert not back, f"Not forgotten: {back}"
        self.check_secrecy()
        self.note("kept", [text for text, *_ in expected])
        self.done["memories"], self.done["rescued twice"] = len(kept), len(expected) - len(kept)
        current = [text for text, _, _, is_archived, newer in expected if not (is_archived or newer)]
        assert len(current) == len(set(current)), f"Current twice: {Counter(current).most_common(3)}"

    def check_secrecy(self):
        raw = b"".join(self.weather.written)
        ever = b"".join(decrypt(each, self.latest.branch["secrets"]) for each in self.weather.written)
        assert [word for word in ("memory number", PROJECT, TEAM, *PEOPLE) if word.encode() in raw] == []
        assert [text for text in (*self.personal, TOKEN) if text.encode() in ever] == []
        for key in self.ousted & self.secrets.keys():
            seen = b"".join(decrypt(each, self.secrets[key]) for each in self.weather.written)
            late = [text for text, (_, known) in self.shared.items() if key in known]
            assert [text for text in late if text.encode() in seen] == [], origin_of(key)
        self.close()
        for text, owner in self.personal.items():
            found = {path.relative_to(self.folder).parts[0] for path in holding(text, self.folder)}
            assert found <= {each.folder.name for each in self.machines if each.family == owner.family}, text
            assert found or text in self.unsure, text


class PersonalRun(Run):
    """One person's five machines, each of which may sign."""

    team = None
    names = (PEOPLE[0],) * 5
    left_out = ("keep_personal", "join", "remove", "leave", "hand_over")

    def found(self, ledger):
        ledger.sync(self.location, encrypt=True)

    def list_admins(self):
        members = self.latest.tip["members"]
        return [
            machine for machine in self.inside if machine.key in members and not machine.membership.joining
        ]

    def invite(self, machine):
        with self.tolerating_failure():
            inviter = next(each for each in self.list_admins() if each is not machine)
            reply = self.ask(machine, self.use(inviter).invite()["code"])
            if reply["status"] == "waiting":
                self.use(inviter).sync(admit=reply["fingerprint"])
            return reply["status"] != "failed"
        return False


def run(folder, location, seed, steps):
    """Play and check one run. Return how often each step happened, and how many memories the space has."""
    with ExitStack() as stack:
        game = (PersonalRun if seed % 3 == 0 else Run)(folder, str(location), seed, stack)
        try:
            game.start()
            game.play(steps)
            game.check()
        except Exception as error:
            # Keys are random, so a seed may not fail the same way twice.
            error.add_note("\n".join(game.trace))
            raise
        return game.done


def kill_in_mid_sync(server, location, laptop, desktop):
    """Leave the S3 server dead, and the laptop with a memory that it could not send."""
    sync_together(location, laptop, desktop)
    write(desktop, "sent just before")
    laptop.remember("held up")

    def kill(what, done, total):
        if what == "Sending":
            server.stop()

    with raises("remote_failed"):
        laptop.sync(progress=kill)
    assert "sent just before" in texts(laptop) and laptop.status()["sync"]["status"] == "failed"
    return laptop, desktop


def check_restart(server, folder):
    with ExitStack() as stack:
        machines = [
            stack.enter_context(Ledger(folder / name / "data", folder / name / "keys")) for name in "ab"
        ]
        laptop, desktop = kill_in_mid_sync(server, f"s3://{BUCKET}/restart", *machines)
        server.start()
        settle(laptop, desktop)
        assert texts(laptop) == texts(desktop) == ["held up", "sent just before"]


def main(runs=40, steps=200, first=0):
    totals = Counter()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        for name in list(os.environ):
            if name.startswith(("AWS_", "MEMSEAL_")) or "_proxy" in name.lower():
                del os.environ[name]
        server = Seaweed(Path(scratch))
        stack.callback(server.stop)
        os.environ.update(server.variables, HOME=scratch)
        for seed in range(first, first + runs):
            for kind in ("folder", "s3") if seed % 4 == 3 else ("folder",):
                if kind == "s3" and not server.process:
                    server.start()
                    check_restart(server, Path(scratch, "restart"))
                folder = Path(scratch, f"{kind}-{seed}")
                location = f"s3://{BUCKET}/{seed}" if kind == "s3" else Path(scratch, f"place-{seed}")
                print(f"seed {seed}, {kind}:", end=" ", flush=True)
                print(dict(done := run(folder, location, seed, steps)))
                totals.update({**done, kind: 1})
    print(f"All converged: {dict(totals)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
