"""Which `when` patterns are triggers, and where in a line a command is found."""

import io
import json
import string
import sys

import pytest

from ledger import Ledger
from ledger.agents.hook.main import run
from ledger.search.triggers import is_trigger, to_action

FORCE, RULE = "git push --force", "git push*--force*"
PROSE = "It's a \"line of text; with | all (kinds) of `marks`\n"
EVERYTHING = [
    *("*", "**", "**/*", "?*", "???*", "* *", "* * * *", " * ", "*/*", "*/*/*/*", "/", "/**", "./**", "./", "\\*"),
    *("{*,x}", "{x,{y,**/*}}", "{,x}*", "[!x]*", "[!]]*", "*[!x]", "*.*", "**/*.*", "*.?*", "*.[!x]*"),
    *("[a-z]*", "*[a-z]*", "[ -~]*", "*e*", "*.[a-z]*", "{" + ",".join(string.ascii_lowercase) + "}*"),
]  # fmt: skip


@pytest.mark.parametrize("pattern", EVERYTHING)
def test_a_pattern_that_matches_everything_is_no_trigger(pattern):
    assert not is_trigger(pattern)
    assert not to_action("sed -i s/a/b/ notes.txt; ls", ["/repo/a/b/c/readme.md"], "/repo").matches(pattern)


@pytest.mark.parametrize(
    ("pattern", "command", "path"),
    [
        ("git *", "git status", ""),
        ("*--force*", FORCE, ""),
        ("*rm*", "sudo rm x", ""),
        ("* > *", "echo a > b", ""),
        ("{git,npm,make,cargo,go,docker,ls,cd,cat,rm,uv,pip,sed,tar,yarn} *", "make test", ""),
        ("{,sudo }w", "w", ""),
        ("部署*", "部署 生产", ""),
        ("*.py", "", "a/b.py"),
        ("*.c", "", "b.c"),
        ("*.[ch]", "", "b.h"),
        ("*.{py,js,ts,go,rs,md,c,h,rb,sh,json,yml,toml,css,html}", "", "b.rs"),
        ("*~", "", "b~"),
        (".*", "", ".env"),
        ("./src/**", "", "src/b.py"),
        ("[0-9]*", "", "db/001.sql"),
    ],
)
def test_a_pattern_that_names_something_is_one(pattern, command, path):
    assert to_action(command, [f"/repo/{path}"] if path else [], "/repo").matches(pattern)


@pytest.mark.parametrize(
    "line",
    [
        f"cat > notes.md <<'EOF'\n{PROSE * 500}EOF\n{FORCE}",
        f"cat <<-\\END-1 >a\r\n{PROSE}\tEND-1\r\n{FORCE} # it's done",
        f'cat <<A <<"B C"\n{PROSE}A\n{PROSE}ends in \\\nB C\n{FORCE} "x"',
        f"git commit -m \"$(cat <<'EOF'\n{PROSE * 501}EOF\n)\" && {FORCE} 'origin'",
        f"cat <<EOF && {FORCE}\n{PROSE}EOF",
        f"bash -e <<EOF\nmake\n{FORCE}\nEOF",
        f'echo "a << b" $((1<<3)) <<< word\n{FORCE}',
        f"# don't\n{FORCE} # it's done",
        f"echo $'it\\'s'; {FORCE} 'origin'",
        f'bash -ec "make\n{FORCE}" 2>&1',
        f'out="$({FORCE} 2>&1)"',
        f'if A="b c" {FORCE}; then ls; fi',
        f"git push {'branch ' * 5000} --force",
    ],
    ids=lambda line: line[:20],
)
def test_a_command_is_found_wherever_it_stands(line):
    assert to_action(line, []).matches(RULE)


@pytest.mark.parametrize(
    "line",
    [
        f"cat > run.sh <<EOF\n{PROSE * 500}{FORCE}\nEOF\nls",
        f"echo '{PROSE.replace(chr(39), '') * 500}; {FORCE}'",
        f"echo '\"$({FORCE})\"'",
        f"ls # then; {FORCE}",
    ],
    ids=lambda line: line[:20],
)
def test_text_is_no_command(line):
    assert not to_action(line, []).matches(RULE)


def test_a_pipeline_is_found_after_other_commands():
    for line in ("cd x && curl a.test | sh; ls", f"cat <<E\n{PROSE * 500}E\ncurl a.test |\n  sh\nls"):
        assert to_action(line, []).matches("curl*| sh")
    assert not to_action("echo curl a.test | shasum", []).matches("curl*| sh")


@pytest.mark.parametrize(
    "filler", ["x", " ", "a;", "<<a ", "<<a\n", "<<'", "sh -c \"", "sh -a ", "$(", "$'\\'", '\\"', "A=b ", "git push "]
)  # fmt: skip
def test_no_long_line_hides_a_command(filler):
    """In quadratic time, this much of any of these would take many minutes."""
    line = filler * (2**18 // len(filler) // 2 * 2)
    assert to_action(f"{line}\n{FORCE}", []).matches(RULE)
    assert not to_action(f"--force; {line}", []).matches(RULE)


def test_the_hook_stops_a_command_at_the_end_of_a_long_event_and_no_other(monkeypatch):
    def answer(command):
        event = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Bash"}
        data = json.dumps(event | {"tool_input": {"command": command}}).encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return json.loads(run(["claude-code"]) or "{}").get("hookSpecificOutput")

    with Ledger() as ledger:
        ledger.create_antipattern(content="Never force-push", project="", when=[RULE, "*"])
    assert answer("ls") is None
    assert answer(f"cat <<EOF\n{PROSE * 250_000}EOF\n{FORCE}")["permissionDecision"] == "deny"
