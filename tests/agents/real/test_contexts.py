"""Each context is briefed and stopped by itself: a subagent's, a resumed session's and a compacted one's."""

import os
import re
import sysconfig

from tests.agents.real.drivers import ClaudeCode, Codex, Gemini
from tests.agents.real.mock_model import SUMMARY
from tests.agents.real.test_clients import (
    FACT,
    PREFERENCE,
    QUESTION,
    RULE,
    bury_memories,
    each_client,
    hash_text,
    read,
    store_memories,
)

STOPPED = "Stopped once, by a stored rule."
CITING = "The amounts in src/prices.py are cents."


def store_rule(client):
    client.memseal("remember", RULE, "--type", "antipattern", "--when", "touch deployed*")


@each_client
def test_a_subagent_is_briefed_reminded_and_stopped(install, driver):
    client = install(driver)
    store_memories(client)
    store_rule(client)
    client.write("shop/src/prices.py", "TEA = 250\n")
    client.memseal("remember", CITING)
    bury_memories(client)
    client.set_up("--capture")
    deploy, look = client.shell("touch deployed"), client.read(client.project / "src/prices.py")
    parent, subagent = client.ask_with_subagent("Ship the zeppelin.", [deploy], QUESTION, [look, deploy])
    assert STOPPED in read(parent[1]) and FACT not in read(parent[1])
    first, looked, stopped = map(read, subagent)
    assert first.count(PREFERENCE) == 1 and FACT in first
    assert CITING not in first and CITING in looked
    assert STOPPED not in looked and STOPPED in stopped
    assert not (client.project / "deployed").exists()
    captured = read(client.memseal("timeline", "--type", "episodic")["entries"])
    assert QUESTION not in captured and "task-notification" not in captured


@each_client
def test_a_session_is_briefed_after_resume_and_after_compaction(install, driver):
    client = install(driver)
    store_memories(client)
    store_rule(client)
    client.set_up("--on-path")
    deploy, wait = client.shell("touch deployed"), client.shell("sleep 0.2")
    client.ask("Ship the zeppelin.", deploy, "It was stopped. " * 1000)
    fill = wait._replace(tokens=client.full)
    resumed, *_, compacted, stopped = map(read, client.ask("Go on.", fill, wait, wait, deploy, resumes=True))
    assert "Ship the zeppelin." in resumed and PREFERENCE in resumed
    if driver in (ClaudeCode, Codex):  # they kept it
        assert resumed.count(PREFERENCE) == 1
    assert SUMMARY in compacted and PREFERENCE in compacted
    nonces = set(re.findall(r"nonce (\S+)\): Stored memories", resumed))
    assert set(re.findall(r"nonce (\S+)\): Stored memories", compacted)) - nonces
    assert STOPPED in stopped and not (client.project / "deployed").exists()


def test_codexs_subagent_is_briefed_after_its_own_compaction(install):
    client = install(Codex)
    store_memories(client)
    client.set_up()
    wait = client.shell("true")
    _, subagent = client.ask_with_subagent("Ship it.", [], "Wait.", [wait._replace(tokens=client.full), wait])
    _, compacted, last = map(read, subagent)
    assert SUMMARY in compacted and PREFERENCE in last


def test_codex_gets_a_long_chinese_briefing_whole(install):
    client = install(Codex)
    for n in range(4):
        client.memseal("remember", f"第{n}条：" + "部署之前必须先备份数据库并通知值班的同事。" * 42)
    client.set_up()
    [request] = client.ask("Hello")
    [receipt] = client.memseal("receipts")["receipts"]
    [briefing] = re.findall(r"(?m)^memseal \(nonce.*(?:\n(?:## |- |More ).*)+", read(request))
    assert len(briefing.encode()) > 10_000 and hash_text(briefing) == receipt["replySha256"]


def test_what_gemini_sent_matches_the_receipt(install):
    client = install(Gemini)
    client.memseal("remember", "Run the build as make 2>&1 <input.")
    client.set_up()
    [request] = client.ask("Hello")
    [receipt] = client.memseal("receipts")["receipts"]
    [briefing] = re.findall(r"(?s)<hook_context>(memseal .*?)</hook_context>", read(request))
    assert "2&gt;&1" in briefing and hash_text(briefing) == receipt["replySha256"]


@each_client
def test_shared_settings_do_no_harm_where_memseal_is_missing(install, driver):
    client = install(driver)
    client.set_up("--on-path", "--capture")
    path = client.environment["PATH"].split(os.pathsep)
    path.remove(sysconfig.get_path("scripts"))
    client.environment["PATH"] = os.pathsep.join(path)
    requests = client.ask("Ship the zeppelin.", client.shell("touch deployed"), "It is shipped.")
    assert (client.project / "deployed").exists() and "memseal-hook" not in read(requests)


def test_adding_to_a_task_passes_no_permission_rule(install):
    client = install(ClaudeCode)
    store_memories(client)
    bury_memories(client)
    client.write(".claude/settings.json", {"permissions": {"ask": ["Agent"]}})
    client.set_up()
    _, refused = client.ask("Ship the zeppelin.", client.delegate(QUESTION)[0], "It was refused.")
    assert "haven't granted" in str(refused)
