"""Who the viewer lets in, and how it starts."""

import http.client
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest

from ledger.errors import InputError, NotFoundError
from ledger.system.paths import find_paths
from ledger.web import app
from ledger.web.auth import Access
from ledger.web.discovery import find_link
from ledger.web.server import run_viewer, serving
from tests.mcp_server.client import PATIENCE, environment, serve, start

TEXT = "The launch is on Tuesday."


def ask(access, path, body=None, **changed):
    """Send a request as the viewer's own page would, except for the given headers. None drops one."""
    own = f"127.0.0.1:{access.port}"
    headers = {"Host": own, "Cookie": f"memseal={access.secret}", "Origin": body and f"http://{own}"}
    with closing(http.client.HTTPConnection("127.0.0.1", access.port, timeout=PATIENCE)) as connection:
        address = path if path.startswith("/") else f"{access.base}/{path}"
        sent = {name: value for name, value in (headers | changed).items() if value}
        connection.request("POST" if body else "GET", address, body, sent)
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers


def access_in(link):
    parts = urlsplit(link)
    return Access(parts.port, parts.query.removeprefix("secret="))


def link_of(ledger):
    return find_link(find_paths(ledger.data_dir, ledger.key_dir, ledger.user))


@pytest.fixture
def access(ledger):
    ledger.remember(TEXT)
    with serving(ledger, 0) as access:
        yield access


def test_without_the_secret_or_from_another_site_nothing_is_read_or_changed(ledger, access):
    fields = urlencode(
        {"do": "reinforce", "id": "#0", "content": "Changed.", "sql": "SELECT * FROM memories"}
    )
    before = ledger.checkpoint()
    strangers = [
        {"Cookie": None},
        {"Cookie": "memseal="},
        {"Cookie": "memseal=é" + access.secret[1:]},
        {"Host": f"site.example:{access.port}", "Origin": f"http://site.example:{access.port}"},
        {"Host": "localhost.site.example", "Origin": None},
        {"Host": "localhost:80@site.example", "Origin": None},
        {"Origin": "http://site.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ]
    requests = [(f"{path}?{fields}", None) for path in (*app._READS, "progress", "static/viewer.css")]
    requests += [(path, fields) for path in (*app._ACTIONS, "audit")]
    for headers in strangers:
        for path, body in requests:
            status, text, _ = ask(access, path, body, **headers)
            assert status == 403 and "memseal ui" in text, (headers, path)
            assert not any(private in text for private in (TEXT, access.secret, access.base))
    assert ask(access, "apply", fields, Origin=None)[0] == 403
    assert ask(access, f"apply?{fields}")[0] == 404
    assert ledger.checkpoint() == before

    assert TEXT in ask(access, f"memory?{fields}", Host="localhost:9000")[1]
    assert ask(access, "apply", fields)[0] == 303
    assert ledger.checkpoint() != before


def test_only_the_right_link_sets_the_cookie(ledger, access):
    for path, headers in [
        ("/", {}),
        ("/?secret=", {}),
        (f"/?secret={access.secret[:-1]}", {}),
        (f"/?secret={access.secret}", {"Host": "site.example"}),
    ]:
        status, _, answer = ask(access, path, Cookie=None, **headers)
        assert (status, answer["Set-Cookie"], answer["Location"]) == (403, None, None)
    status, _, answer = ask(access, f"/?secret={access.secret}", Cookie=None)
    assert (status, answer["Location"]) == (303, f"{access.base}/")
    assert f"Path={access.base}/" in answer["Set-Cookie"] and "HttpOnly" in answer["Set-Cookie"]

    headers = ask(access, "")[2]
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert headers["Cache-Control"] == "no-store"
    for file in ledger.data_dir.rglob("*"):
        assert file.is_dir() or access.secret.encode() not in file.read_bytes()


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("?cursor=x", None, 400),
        ("?type=%00&tag=%ff", None, 400),
        ("?q=%22AND+(c%2B%2B+NEAR*%00", None, 200),
        ("memory", None, 400),
        ("proof?id=%23999", None, 404),
        ("static/..%2fapp.py", None, 404),
        ("replace", b"id=%230&content=%ff", 400),
        ("apply", b"\xff", 400),
        ("?q=launch&cursor=7.7", None, 400),
        ("?q=launch&cursor=0.0.-5.999999999999999999", None, 200),
        ("?state=lost", None, 400),
        ("session?session=nobody", None, 404),
        ("confirm?do=dance&id=%230", None, 400),
        ("apply", b"do=archive&all=on&confirmed=on&expect=1", 400),
        ("apply", b"do=done&id=%230", 400),
        ("rows?sql=selec", None, 400),
        ("export", b"format=pdf", 400),
        ("export", b"since=soon", 400),
    ],
)
def test_bad_input_gets_a_page_not_a_crash(access, path, body, status):
    got, text, _ = ask(access, path, body)
    assert got == status and "<nav" in text


def test_each_front_end_words_the_same_next_step_for_its_reader(ledger, access, tmp_path):
    with pytest.raises(NotFoundError) as raised:
        ledger.get_memory("mem_z")
    cause, _, step = str(raised.value).partition("run `memseal recall")
    assert step
    assert f'open <a href="{access.base}/">Memories</a>.' in ask(access, "memory?id=mem_z")[1]
    with serve(tmp_path / "laptop") as server:
        assert server.failure("get_memory", id="mem_z") == cause + "call recall."
    with serve(tmp_path / "laptop", "--tools", "get_memory") as server:
        text = server.failure("get_memory", id="mem_z")
        assert text.startswith(cause + "ask the user to run `memseal recall WORDS --data-dir ")


def test_an_action_returns_only_to_a_page_of_the_viewer(ledger, access):
    for back in ("//site.example", "https://site.example/", "../..", "rows?sql=select+1"):
        headers = ask(access, "apply", urlencode({"do": "pin", "id": "#0", "back": back}))[2]
        assert headers["Location"].startswith(f"{access.base}/?said=")


def test_a_read_only_viewer_offers_and_makes_no_change(ledger, machine):
    ledger.remember(TEXT)
    before = ledger.checkpoint()
    with serving(machine(read_only=True), 0) as access:
        text = ask(access, "memory?id=%230")[1]
        assert TEXT in text and "Deprecate" not in text
        assert "read-only" in ask(access, "apply", "do=forget&confirmed=on&id=%230")[1].partition("<main")[2]
    assert ledger.checkpoint() == before


def test_memseal_ui_opens_the_viewer_of_this_store_if_one_is_running(ledger, machine, monkeypatch, capsys):
    opened = []
    monkeypatch.setattr("webbrowser.open", lambda address: opened.append(address) or True)
    with serving(ledger, 0) as access:
        run_viewer(ledger, 0, print)
        assert link_of(machine(user="team")) is None
        (file,) = Path.home().glob("*.html")
        assert opened == [file.as_uri()] and access.link in file.read_text()
    assert [access.link] == capsys.readouterr().out.split() and not file.exists()
    assert link_of(ledger) is None
    with pytest.raises(InputError, match="no port 70000"):
        run_viewer(ledger, 70000, print)


@pytest.mark.skipif(os.name != "posix", reason="sends Ctrl-C as a signal")
def test_memseal_ui_serves_until_ctrl_c(ledger, tmp_path):
    ledger.remember(TEXT)
    command = [sys.executable, "-c", "from ledger.cli import main; main()", "ui", "--port", "0"]
    env = environment(tmp_path / "laptop", BROWSER="true")
    with subprocess.Popen(
        command,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts its background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as ui:
        try:
            assert TEXT in ask(access_in(ui.stdout.readline().strip()), "")[1]
            ui.send_signal(signal.SIGINT)
            assert ui.wait(PATIENCE) == 0 and "Traceback" not in ui.stderr.read()
        finally:
            ui.kill()
    assert list(ledger.key_dir.rglob("*.link")) == []


def test_a_busy_port_does_not_stop_a_server(ledger, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        with start(tmp_path / "laptop", "--ui", "--ui-port", port) as server:
            server.call("remember", content=TEXT)
            server.wait_for_log("Run `memseal ui --data-dir")
            access = access_in(link_of(ledger))
            assert access.port != port and TEXT in ask(access, "")[1]
            assert server.call("recall", query="launch")["count"] == 1
    assert access.secret not in server.stderr
    assert link_of(ledger) is None


def test_a_killed_viewer_s_link_is_not_opened(ledger, access):
    (file,) = ledger.key_dir.rglob("*.link")
    left = file.with_name("0.link")
    left.write_text("http://127.0.0.1:1/?secret=old")
    assert link_of(ledger) == access.link and not left.exists()
