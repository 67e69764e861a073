"""A hook asks a running server, and never depends on it. tests/windows runs these on named pipes too."""

import json
import os
import re
import signal
import sys
import threading
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

import pytest

from ledger import Ledger
from ledger.agents.hook import answering, asking, link
from ledger.agents.hook.asking import UnansweredError, ask_server
from ledger.agents.hook.dialects import Event
from ledger.agents.hook.main import respond
from ledger.agents.hook.moments import Hook
from ledger.search.triggers import to_action
from ledger.system.git import find_workplace
from ledger.system.paths import find_paths
from tests.agents.hook.test_process import PROMPT, PUSH, begin, finish
from tests.insides import store_of
from tests.mcp_server.client import PATIENCE, StdioServer, serve, wait_until

QUESTION = PROMPT["prompt"]
# The program, with its last resort put off, so that a busy machine cannot end it early.
HOOK = "from ledger.agents.hook import asking, main; main.DEADLINE = 100; main.main()"
PATIENT_HOOK = HOOK.replace("main.DEADLINE", "asking.PATIENCE = asking.GREETING_PATIENCE = main.DEADLINE")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has named pipes, and no such signal")


@pytest.fixture
def paths(ledger, monkeypatch):
    """The store's paths. The hook waits long enough for a busy machine, unless a test shortens that."""
    ledger.remember("Staging uses port 5433", project="")
    ledger.create_antipattern(content="Never push", project="", when=["git push"])
    monkeypatch.setattr(asking, "PATIENCE", PATIENCE)
    monkeypatch.setattr(asking, "GREETING_PATIENCE", PATIENCE)
    return find_paths(ledger.data_dir, ledger.key_dir)


def read_address(file):
    with suppress(PermissionError):  # on Windows, while it is being renamed into place
        return link.Address.read(file)


@contextmanager
def listening(paths, *flags, **options):
    before = set(link.list_address_files(paths))
    with serve(paths.data_dir.parent, *flags, **options) as server:
        (server.file,) = wait_until(lambda: set(link.list_address_files(paths)) - before)
        server.address = wait_until(lambda: read_address(server.file))
        yield server


def prompt(text=QUESTION, session="s", folder=None, moment="prompt"):
    return Event(moment, "", session, folder and str(folder), text, "", [])


def ask(paths, event=None, capture=False):
    return ask_server(paths, "claude-code", event or prompt(), capture=capture)


def answer_alone(paths, event=None):
    hook = Hook(paths, "claude-code", event or prompt(), to_action("", []))
    with closing(hook.spaces):
        return hook.answer()


def run_hook(paths, event, **members):
    return finish(begin(paths.data_dir.parent, "claude-code", program=["-c", HOOK]), event | members)


def without_nonce(answer):
    return answer and (re.sub(r"nonce [\w-]+", "", answer.text), answer.stops)


def make_repository(folder, remote=None):
    (folder / ".git").mkdir(parents=True)
    (folder / ".git" / "description").touch()
    if remote:
        (folder / ".git" / "config").write_text(f'[remote "origin"]\nurl = https://git.example/{remote}')
    return folder


def test_the_server_answers_as_the_hook_would_and_leaves_the_receipt(paths, ledger):
    with listening(paths):
        for number, text in enumerate((QUESTION, "thanks", "From now on use pnpm \ud800", QUESTION * 9000)):
            for moment in ("prompt", "failed"):
                served = ask(paths, prompt(text, f"served-{moment}{number}", moment=moment))
                alone = answer_alone(paths, prompt(text, f"alone-{moment}{number}", moment=moment))
                assert without_nonce(served) == without_nonce(alone)
        answer = ask(paths)
        assert "5433" in answer.text and ask(paths) is None and answer_alone(paths) is None
    (receipt,) = ledger.receipts(session="s")["receipts"]
    assert (receipt["tool"], receipt["client"]) == ("hook:prompt", "claude-code")
    assert receipt["replySha256"] == sha256(answer.text.encode()).hexdigest()


def test_each_request_has_its_own_project_and_folder_whatever_the_servers(
    paths, ledger, tmp_path, monkeypatch
):
    (notes := tmp_path / "notes").mkdir()
    folders = [make_repository(tmp_path / "shop", "acme/shop"), notes]
    folders += [make_repository(tmp_path / parent / "local") for parent in ("one", "two")]
    module = make_repository(folders[0] / "module", "acme/module")
    (folders[0] / ".gitmodules").write_text("path = module\n")
    ids = []
    for number, folder in enumerate(folders):
        with serve(paths.data_dir.parent, cwd=folder, env={"HOME": str(Path.home())}) as server:
            ids.append(server.call("remember", content=f"The zeppelin docks at mast {number}")["id"])
    with listening(paths, env={"MEMSEAL_PROJECT": "git.example/acme/shop", "HOME": str(Path.home())}):
        for folder, id in zip([*folders, module], [*ids, ids[0]], strict=True):
            # The server shares this process, so the hook's end is given the workplace without the server's variable.
            with monkeypatch.context() as hooks:
                hooks.delenv("MEMSEAL_PROJECT")
                here = find_workplace(folder)
            monkeypatch.setattr(asking, "find_subject", lambda _, here=here: here)
            answer = ask(paths, prompt("The zeppelin docks at which mast?", str(folder), folder))
            assert re.findall(r"mem_\w+", answer.text) == [id]


def test_a_prompt_that_a_server_answered_is_still_captured(paths, ledger):
    with listening(paths):
        ask(paths, capture=True)
    hook = Hook(paths, "codex", prompt("Done.", moment="stop"), to_action("", []), capture=True)
    with closing(hook.spaces):
        hook.answer()
    assert ledger.timeline()["entries"][0]["content"] == f"Asked: {QUESTION}\nAnswered: Done."


def test_a_server_that_knows_of_hooks_searches_once_unasked_to_load_the_model_and_shows_nothing(
    paths, ledger, monkeypatch
):
    keys = store_of(ledger).log.keys
    setting = {"model": "gone", "folder": str(paths.data_dir / "gone"), "digest": "0"}
    keys.change(lambda state: state.with_settings(semantic=setting))
    asked, hook_relevant = [], Ledger.hook_relevant
    monkeypatch.setattr(Ledger, "hook_relevant", lambda *args: asked.append(hook_relevant(*args)))
    monkeypatch.setattr(answering, "_PRELOAD_DELAY", 0)
    with listening(paths, "--hooks"):
        wait_until(lambda: asked)
    assert ledger.receipts()["count"] == 0


def test_no_server_is_asked_about_another_store_or_a_call(paths):
    bobs = find_paths(paths.data_dir, paths.key_dir, "bob")
    with listening(paths, "--multi-user") as server:
        with pytest.raises(UnansweredError):
            ask(bobs)
        renamed = server.file.name.replace(link.name_store(paths), link.name_store(bobs))
        server.file.with_name(renamed).write_bytes(server.file.read_bytes())
        with pytest.raises(UnansweredError):
            ask(bobs)
        with pytest.raises(UnansweredError):
            ask(paths, prompt(moment="before"))


def test_a_server_of_another_version_is_not_asked(paths, monkeypatch):
    with listening(paths):
        monkeypatch.setattr(link, "_INSTALLATION", "upgraded since the server started")
        assert link.list_address_files(paths) == []
        flags = {"client": "codex", "--data-dir": str(paths.data_dir), "--key-dir": str(paths.key_dir)}
        assert "5433" in str(respond(prompt(), flags))


def test_a_read_only_server_does_not_listen_and_one_that_ends_leaves_nothing(paths):
    with serve(paths.data_dir.parent, "--read-only") as server:
        server.call("timeline")
        with listening(paths) as writing:
            assert link.list_address_files(paths) == [writing.file]
    assert list(link.find_address_folder(paths).iterdir()) == []
    assert sys.platform == "win32" or not Path(writing.address.path).parent.exists()


def test_a_server_that_starts_before_the_store_exists_listens_once_it_does(tmp_path):
    paths = find_paths(tmp_path / "data", tmp_path / "keys")
    with serve(tmp_path) as server:
        server.call("remember", content="The first memory")
        assert wait_until(lambda: link.list_address_files(paths))


@pytest.mark.parametrize("hangs_in", ["_respond", "_issue"], ids=["before any claim", "after its claims"])
def test_a_server_that_hangs_marks_nothing_as_shown(paths, monkeypatch, hangs_in):
    reached, resume, ended = threading.Event(), threading.Event(), threading.Event()

    class Hanging(Hook):
        def answer(self):
            try:
                return super().answer()
            finally:
                ended.set()

    def hang(self, *args):
        reached.set()
        resume.wait(PATIENCE)
        return getattr(Hook, hangs_in)(self, *args)

    class Impatient(threading.Thread):
        def join(self, timeout):
            assert reached.wait(timeout)

    setattr(Hanging, hangs_in, hang)
    monkeypatch.setattr(answering, "Hook", Hanging)
    with listening(paths):
        with monkeypatch.context() as patch, pytest.raises(UnansweredError):
            patch.setattr(asking.threading, "Thread", Impatient)
            ask(paths)
        resume.set()
        assert ended.wait(PATIENCE)
    assert "5433" in answer_alone(paths).text


def test_a_server_that_fails_midway_marks_nothing_as_shown(paths, monkeypatch):
    monkeypatch.setattr(answering, "Hook", type("Failing", (Hook,), {"_issue": None}))
    with listening(paths), pytest.raises(UnansweredError):
        ask(paths)
    assert "5433" in answer_alone(paths).text


@contextmanager
def impostor(paths, name="f"):
    """Yield a port that nobody serves, published as the latest server's."""
    with closing(port := answering._Port()):
        folder = link.find_address_folder(paths)
        folder.mkdir(exist_ok=True)
        address = link.Address(port.path, "knock", "reply")
        (folder / f"{name}-{link.name_store(paths)}.json").write_text(json.dumps(address._asdict()))
        try:
            yield port
        finally:
            answering._remove_port(port.path)


def test_a_silent_server_is_given_up_on_and_a_rule_still_stops(paths):
    with impostor(paths):
        assert "5433" in run_hook(paths, PROMPT)["additionalContext"]
        assert run_hook(paths, PUSH)["permissionDecision"] == "deny"


def test_whoever_takes_over_a_dead_servers_address_gets_no_prompt_and_the_next_is_asked(paths):
    heard = []

    def pretend(port):
        with closing(port.accept()) as channel, pytest.raises(link.FAILURES):
            heard.append(channel.receive(PATIENCE))
            channel.send("a guess")
            heard.append(channel.receive(PATIENCE))

    with listening(paths) as server, impostor(paths) as port:
        server.file.with_name(f"e-{link.name_store(paths)}.json").write_text("[damaged]")
        (pretending := threading.Thread(target=pretend, args=(port,))).start()
        assert "5433" in ask(paths).text
        pretending.join()
    assert heard == ["knock"]


@pytest.mark.parametrize("knock", ["wrong", "", "é", None, {"store": 1}])
def test_a_caller_without_the_address_file_is_told_nothing(paths, knock):
    with listening(paths) as server:
        with closing(link.connect(server.address.path)) as channel, pytest.raises(link.FAILURES):
            channel.send(knock)
            channel.receive(PATIENCE)
        assert "5433" in ask(paths).text


@posix_only
def test_only_the_user_can_open_the_socket_and_its_path_fits_on_macos(paths, tmp_path, monkeypatch):
    (deep := tmp_path / ("x" * 100)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(deep))
    with listening(paths) as server:
        socket = Path(server.address.path)
        assert len(os.fsencode(socket)) <= 103 and "5433" in ask(paths).text
        for path in (socket, socket.parent, server.file, server.file.parent):
            assert path.stat().st_mode & 0o077 == 0


def test_beside_a_real_server_the_hook_loads_no_store_and_outlives_its_suspension_and_death(paths):
    root, server = paths.data_dir.parent, StdioServer(paths.data_dir.parent)
    try:
        wait_until(lambda: list(link.find_address_folder(paths).glob("[!.]*.json")))
        process = begin(root, "claude-code", python=["-X", "importtime"], program=["-c", PATIENT_HOOK])
        out, imports = process.communicate(json.dumps(PROMPT).encode())
        assert b"5433" in out
        heavy = b"apsw", b"ledger.store", b"ledger.search", b"dataclasses"
        assert not [name for name in heavy if name in imports]
        if sys.platform != "win32":
            server.process.send_signal(signal.SIGSTOP)
            assert "5433" in run_hook(paths, PROMPT, session_id="suspended")["additionalContext"]
    finally:
        server.kill()
    assert "5433" in run_hook(paths, PROMPT, session_id="killed")["additionalContext"]


def test_a_server_removes_what_a_killed_one_left(paths):
    with impostor(paths) as port:
        (file,) = link.list_address_files(paths)
        port.close()
        with listening(paths) as server:
            wait_until(lambda: not file.exists() and not os.path.exists(port.path))
            assert server.file.exists()
