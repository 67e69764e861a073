"""A Windows account with a profile folder of its own, and none of memseal's variables."""

import json
import subprocess
import sysconfig
from pathlib import Path

from tests.mcp_server.client import PATIENCE, environment, start


def find_exe(name):
    return str(Path(sysconfig.get_path("scripts"), f"{name}.exe"))


class Account:
    def __init__(self, home):
        home.mkdir(parents=True)
        self.home = home
        self.folder = home / ".local" / "share" / "memseal"
        self.old_folder = home / "AppData" / "Local" / "memseal"
        self.database = self.folder / "data" / "default" / "ledger.db"
        self.variables = {
            "LOCALAPPDATA": str(self.old_folder.parent),
            "APPDATA": str(home / "AppData" / "Roaming"),
            "MEMSEAL_DATA_DIR": None,
            "MEMSEAL_KEY_DIR": None,
        }

    def spawn(self, *command):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        variables = environment(self.home, **self.variables)
        return subprocess.Popen(list(map(str, command)), env=variables, cwd=self.home, **pipes)

    def run(self, *command, stdin="", status=0):
        """Return what the program prints, once it has ended with this status."""
        with self.spawn(*command) as process:
            out, err = process.communicate(stdin.encode(), PATIENCE)
        assert process.returncode == status and b"Traceback" not in err, (out, err)
        return out.decode()

    def memseal(self, *arguments, status=0):
        return json.loads(self.run(find_exe("memseal"), *arguments, "--json", status=status))

    def recall(self, query):
        reply = self.memseal("recall", query)
        assert "warning" not in reply
        return [entry["content"] for entry in reply["entries"]]

    def serve(self, *flags, command=None, **hello):
        return start(
            self.home, *flags, env=self.variables, command=command or [find_exe("memseal-mcp")], **hello
        )

    def make_repository(self, name):
        (folder := self.home / "My Code" / name).joinpath(".git").mkdir(parents=True)
        (folder / ".git" / "config").write_text(
            f'[remote "origin"]\n\turl = https://git.example/team/{name}\n'
        )
        return folder
