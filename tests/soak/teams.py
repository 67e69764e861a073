"""Seeded runs of a team of five, whose files come late or in part: python -m tests.soak.teams [RUNS [STEPS]]

Each run goes through a folder, and every fourth also through a real S3 server.
"""

import io
import os
import random
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

from ledger import InputError, IntegrityError, Ledger
from ledger.api import ledger_for
from ledger.membership.messages import origin_of
from ledger.sync.remotes.base import open_remote
from tests.sync.sharing import holding
from tests.teams.spaces import PROJECT, TEAM, decrypt, entry_of, membership_of, signing_key, space_of

PEOPLE = ("Annika", "Benedikt", "Chandra", "Dmitri", "Esperanza")
TOKEN = "ghp_" + "k3Zr8QwLm2Xv9TbN5cYh7JdF4sGp6AeU1oRi"


class Weather:
    """Makes remotes unreliable, and keeps every file that was ever written."""

    def __init__(self, rng):
        self.rng, self.is_bad, self.written, self.undeleted = rng, False, [], []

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
        chance = 0.2 * weather.strikes(0.4)
        self._partial = {path for path in files if faults.random() < chance}
        late = {path for path in files if faults.random() < chance}
        return {
            path: stamp + "-" * (path in self._partial) for path, stamp in files.items() if path not in late
        }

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


class Run:
    def __init__(self, folder, location, seed, stack):
        self.rng, self.location, self.folder = random.Random(seed), location, folder
        self.weather = Weather(random.Random(seed))
        stack.enter_context(mock.patch("ledger.sync.round.open_remote", self.weather.open))
        names = (*PEOPLE, PEOPLE[1])  # one person has two machines
        self.person = {
            stack.enter_context(Ledger(folder / f"{n}/data", folder / f"{n}/keys", project=PROJECT)): name
            for n, name in enumerate(names)
        }
        self.admin, *self.outside = self.person
        self.inside, self.gone = [self.admin], []
        self.count = 0
        self.personal = {}  # each text's machine
        self.shared = {}  # each text's key, and the keys that its writer knew to be removed
        self.forgotten = {}  # the key that forgot each text
        self.secrets = {}  # all that each key ever had
        self.ousted = set()  # the keys that were removed against their will
        self.done = dict.fromkeys(("join", "remove", "leave", "recover", "hand_over", "forget"), 0)

    def text(self):
        self.count += 1
        return f"memory number {self.count:04}."

    def start(self):
        for ledger in self.person:
            self.personal[text := self.text()] = ledger
            ledger.remember(text)
        self.admin.team_create(TEAM, self.location, projects=[PROJECT], person=PEOPLE[0])
        for _ in range(4):
            self.act("join")
        for ledger in self.inside:
            self.sync(ledger)
        self.weather.is_bad = True

    def state_of(self, ledger):
        return entry_of(ledger)["state"] if ledger._space.teams() else None

    def key_of(self, ledger):
        return str(signing_key(ledger).verifier)

    def sync(self, ledger=None):
        ledger = ledger or self.rng.choice(self.inside + self.gone)
        if not ledger._space.teams():
            return None
        membership, reply = membership_of(ledger), ledger.sync()
        membership = membership_of(ledger) if ledger._space.teams() else membership
        self.secrets[membership.key] = membership.branch["secrets"] if membership.branch else []
        return reply

    def remember(self):
        ledger, text = self.rng.choice(self.inside + self.gone), self.text()
        if ledger.remember(text).get("space") == TEAM:
            self.shared[text] = self.key_of(ledger), set(membership_of(ledger).tip["removed"])
        else:  # it has not joined yet, or has left
            self.personal[text] = ledger

    def keep_personal(self):
        ledger, text = self.rng.choice(self.inside), self.text()
        self.personal[text] = ledger
        kind = self.rng.choice([{"type": "preference", "project": PROJECT}, {"private": True}, None])
        ledger.remember(text if kind else f"{text} The token is {TOKEN}", **kind or {})

    def choose_memory(self, ledger):
        entries = ledger.timeline(limit=-1, include_content=True)["entries"]
        known = sorted((e for e in entries if e["content"] in self.shared), key=lambda e: e["content"])
        return known and self.rng.choice(known)

    def rate(self):
        ledger = self.rng.choice(self.inside + self.gone)
        if chosen := self.choose_memory(ledger):
            self.rng.choice([ledger.reinforce, ledger.deprecate])(chosen["id"])

    def forget(self):
        ledger = self.rng.choice(self.inside + self.gone)
        for _ in range(3):
            if chosen := self.choose_memory(ledger):
                with suppress(InputError):  # it is someone else's
                    ledger.forget(chosen["id"])
                    self.forgotten[chosen["content"]] = self.key_of(ledger)
                    return True
        return False

    def invite(self, ledger):
        """Return whether the machine has asked to join. Bad weather can stop either side."""
        with suppress(InputError, IntegrityError):
            code = self.admin.invite(team=TEAM, name=self.person[ledger])["code"]
            return ledger.join(code)["status"] == "waiting"
        return False

    def join(self):
        candidates = self.outside or [each for each in self.gone if self.state_of(each) != "leaving"]
        if not candidates or not self.invite(ledger := self.rng.choice(candidates)):
            return False
        (self.outside or self.gone).remove(ledger)
        self.inside.append(ledger)
        for each in (self.admin, ledger) if self.rng.random() < 0.7 else ():
            self.sync(each)
        return True

    def choose_member(self):
        others = [each for each in self.inside if self.person[each] != self.person[self.admin]]
        members = [each for each in others if self.state_of(each) == "member"]
        return len(self.inside) > 3 and members and self.rng.choice(members)

    def remove(self):
        if not (ledger := self.choose_member()) or self.state_of(self.admin) != "admin":
            return False
        self.admin.team_remove(TEAM, name := self.person[ledger])
        for each in [each for each in self.inside if self.person[each] == name]:
            self.inside.remove(each)
            self.gone.append(each)
        self.ousted |= {
            s.key for s in space_of(self.admin).store.keys.state().signers.values() if s.name == name
        }
        self.ousted |= {
            self.key_of(each) for each in self.gone if self.person[each] == name and each._space.teams()
        }
        return True

    def leave(self):
        if not (ledger := self.choose_member()):
            return False
        ledger.team_leave(TEAM)
        self.inside.remove(ledger)
        self.gone.append(ledger)
        return True

    def recover(self):
        if self.state_of(ledger := self.rng.choice(self.inside)) not in ("member", "admin"):
            return False
        ledger.recover(team=TEAM)
        if ledger is not self.admin:
            self.invite(ledger)
        return True

    def hand_over(self):
        is_quiet = all(self.state_of(each) in ("member", "admin") for each in self.inside)
        if not (is_quiet and (ledger := self.choose_member())) or self.state_of(self.admin) != "admin":
            return False
        self.admin.team_admin(TEAM, self.key_of(ledger))
        self.admin = ledger
        return True

    def play(self, steps):
        weights = {"sync": 30, "remember": 22, "keep_personal": 6, "rate": 8, "forget": 8, "join": 8}
        weights |= {"remove": 4, "leave": 1, "recover": 2, "hand_over": 3}
        for act in self.rng.choices(list(weights), list(weights.values()), k=steps):
            self.act(act)

    def act(self, name):
        if getattr(self, name)() and name in self.done:
            self.done[name] += 1

    def needs_code(self, ledger):
        """Its `recover` came in bad weather, or the key that invited it is no longer the admin."""
        if joining := membership_of(ledger).joining:
            return joining["code"]["key"] != self.key_of(self.admin)
        return self.state_of(ledger) == "uninvited" and ledger is not self.admin

    def settle(self):
        self.weather.is_bad = False
        leavers = [each for each in self.gone if self.state_of(each) == "leaving"]
        for _ in range(12):
            self.sync(self.admin)
            replies = [self.sync(ledger) for ledger in self.inside]
            for ledger in leavers:
                self.sync(ledger)
            invited = [self.invite(ledger) for ledger in self.inside if self.needs_code(ledger)]
            if not invited and all(
                reply["status"] == "unchanged" and not reply["changes"] for reply in replies
            ):
                return replies
        raise AssertionError(f"It does not settle: {[(r['status'], r['problems']) for r in replies]}")

    def describe(self, ledger):
        entries = ledger.timeline(limit=-1, include_content=True)["entries"]
        memories = (ledger.get_memory(entry["id"]) for entry in entries if entry.get("space") == TEAM)
        return {m["content"]: (m["fitness"], m["archived"], m["reinforcementCount"]) for m in memories}

    def check(self):
        replies, expected = self.settle(), self.describe(self.admin)
        for ledger, reply in zip(self.inside, replies, strict=True):
            assert [w for w in reply["warnings"] if "The request" not in w] == [], reply["warnings"]
            assert entry_of(ledger)["roster"] == entry_of(self.admin)["roster"], entry_of(ledger)
            assert self.describe(ledger) == expected, self.describe(ledger).items() ^ expected.items()
            audit = ledger_for(space_of(ledger)).audit()
            assert audit["valid"] and "warning" not in audit, audit

        # What a removed key did last may or may not have come in time.
        due = {
            text for text, (key, _) in self.shared.items() if key not in self.ousted
        } - self.forgotten.keys()
        assert due <= expected.keys() <= self.shared.keys(), due - expected.keys()
        erased = [text for text, key in self.forgotten.items() if key not in self.ousted]
        secrets = membership_of(self.admin).branch["secrets"]
        remote = open_remote(self.location, self.admin._space.paths, "check", create=False)
        now = b"".join(decrypt(remote.peek(path, 1 << 24), secrets) for path in remote.listing())
        assert all(text.encode() in now for text in expected)
        assert [text for text in erased if text in expected or text.encode() in now] == []

        ever, raw = (
            b"".join(decrypt(each, secrets) for each in self.weather.written),
            b"".join(self.weather.written),
        )
        assert [word for word in ("memory number", PROJECT, TEAM, *PEOPLE) if word.encode() in raw] == []
        assert [text for text in (*self.personal, TOKEN) if text.encode() in ever] == []
        for key in membership_of(self.admin).tip["removed"].keys() & self.ousted:
            seen = b"".join(
                decrypt(each, self.secrets[key]) for each in self.weather.written if self.secrets.get(key)
            )
            late = [text for text, (_, known) in self.shared.items() if key in known]
            assert [text for text in late if text.encode() in seen] == [], origin_of(key)
        for ledger in self.person:
            ledger.close()
        for text, owner in self.personal.items():
            found = {path.relative_to(self.folder).parts[0] for path in holding(text, self.folder)}
            assert found == {owner.data_dir.parent.name}, text
        return len(expected)


def run(folder, location, seed, steps):
    """Play and check one run. Return how often each change happened, and how many memories the team has."""
    with ExitStack() as stack:
        game = Run(folder, str(location), seed, stack)
        game.start()
        for _ in range(4):
            game.remember()
        game.act("remove")  # so that even a short run has one
        game.play(steps)
        return game.done | {"memories": game.check()}


def main(runs=40, steps=200, first=0):
    from tests.sync.seaweed import BUCKET, Seaweed

    totals = {}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        for name in [
            name for name in os.environ if name.startswith(("AWS_", "MEMSEAL_")) or "_proxy" in name.lower()
        ]:
            del os.environ[name]
        server = Seaweed(Path(scratch))
        stack.callback(server.stop)
        os.environ.update(server.variables, HOME=scratch)
        for seed in range(first, first + runs):
            for kind in ("folder", "s3") if seed % 4 == 3 else ("folder",):
                if kind == "s3" and not server.process:
                    server.start()
                folder = Path(scratch, f"{kind}-{seed}")
                location = f"s3://{BUCKET}/{seed}" if kind == "s3" else Path(scratch, f"place-{seed}")
                print(f"seed {seed}, {kind}:", end=" ", flush=True)
                print(done := run(folder, location, seed, steps) | {kind: 1})
                totals |= {name: totals.get(name, 0) + count for name, count in done.items()}
    print(f"All converged: {totals}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
