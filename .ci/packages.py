"""Builds the Claude Code plugin and the Claude Desktop bundle: python .ci/packages.py FOLDER"""

import json
import sys
import tomllib
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
PLUGIN = json.loads((ROOT / ".claude-plugin" / "plugin.json").read_text("utf-8"))

# Claude Desktop installs a bundle of the type `uv` from its pyproject.toml, with a Python of its own.
MANIFEST = {
    "manifest_version": "0.4",
    **{name: PROJECT[name] for name in ("name", "version", "description", "license", "keywords")},
    "author": PLUGIN["author"],
    "server": {
        "type": "uv",
        "entry_point": "mcp_server/main.py",
        "mcp_config": {
            "command": "uv",
            "args": ["run", "--directory", "${__dirname}", "memseal-mcp", "--profile", "agent"],
        },
    },
    "tools_generated": True,
    "compatibility": {"runtimes": {"python": PROJECT["requires-python"]}},
}


def build(folder):
    folder.mkdir(parents=True, exist_ok=True)
    sources = [path for package in ("ledger", "mcp_server") for path in sorted((ROOT / package).rglob("*"))]
    sources = [path for path in sources if path.is_file() and "__pycache__" not in path.parts]
    packages = {
        "memseal-plugin.zip": (".claude-plugin/plugin.json", PLUGIN, []),
        "memseal.mcpb": ("manifest.json", MANIFEST, [ROOT / "pyproject.toml", ROOT / "README.md", *sources]),
    }
    for name, (manifest_name, manifest, paths) in packages.items():
        with ZipFile(folder / name, "w", ZIP_DEFLATED) as archive:
            archive.writestr(manifest_name, json.dumps(manifest, indent=2) + "\n")
            for path in [ROOT / "LICENSE", *paths]:
                archive.write(path, path.relative_to(ROOT))
        print(folder / name)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
