"""Real git repositories, on local paths only."""

import os
import subprocess

from tests.needs import program

LONG_AGO = "2020-01-01T12:00:00Z"


class Repository:
    """Commits are dated `date`, which by default is before any memory."""

    def __init__(self, root):
        self.root, self.date = root, LONG_AGO

    def __fspath__(self):
        return str(self.root)

    @classmethod
    def create(cls, root, *files, remote=True):
        root.mkdir(parents=True)
        made = cls(root)
        made.git("init", "-q", "-b", "main", "--template=")
        if remote:
            with (root / ".git" / "config").open("a") as config:
                config.write(f'[remote "origin"]\n\turl = https://git.example/acme/{root.name}.git\n')
        made.add(*files)
        return made

    def git(self, *arguments):
        people = {
            f"GIT_{role}_{part}": "a@b.example"
            for role in ("AUTHOR", "COMMITTER")
            for part in ("NAME", "EMAIL")
        }
        dates = {"GIT_COMMITTER_DATE": self.date} if self.date else {}
        env = os.environ | people | dates | {"GIT_ALLOW_PROTOCOL": "file", "GIT_LITERAL_PATHSPECS": "1"}
        command = [program("git"), "-c", "maintenance.auto=false", *map(str, arguments)]
        done = subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, *files):
        for name in files:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(name, encoding="utf-8")

    def commit(self):
        self.git("commit", "-qa", "--allow-empty", "-m", "Change")
        return self.git("rev-parse", "HEAD")

    def add(self, *files):
        self.write(*files)
        self.git("add", ".")
        return self.commit()

    def remove(self, *paths):
        self.git("rm", "-rq", "--", *paths)
        return self.commit()

    def clone(self, root, *options):
        """Return a clone that has this one's remote, as a teammate's would. It can pull from `self.root`."""
        self.git("clone", "-q", "--template=", *options, self.root.as_uri(), root)
        clone = Repository(root)
        clone.git("remote", "set-url", "origin", self.git("remote", "get-url", "origin"))
        return clone
