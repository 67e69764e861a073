"""Past turns in the hook: capturing them, where work stopped, and the one that comes unasked."""

import json
import shutil

import pytest

from ledger import Ledger
from ledger.agents.hook.dialects import read_event
from ledger.agents.hook.moments import Hook
from ledger.memory.author import Author
from ledger.search.triggers import to_action
from ledger.system.paths import find_paths
from tests.insides import as_caller
from tests.needs import FIXTURES
from tests.store.edits import files_holding
from tests.transcripts import Transcript

QUESTION, ANSWER = "Why does the invoice exporter drop rows?", "Its buffer is flushed too late."
ERROR = "ImportError: libpq.so.5: cannot open shared object file"


@pytest.fixture
def ledger(private_home):
    for name in ("shop/.git/worktrees/wt", "wt"):
        (private_home / name).mkdir(parents=True)
    (private_home / "shop/.git/HEAD").write_text("ref: refs/heads/main")
    (private_home / "shop/.git/worktrees/wt/HEAD").write_text("ref: refs/heads/feature")
    (private_home / "shop/.git/worktrees/wt/commondir").write_text("../..")
    (private_home / "wt/.git").write_text(f"gitdir: {private_home}/shop/.git/worktrees/wt")
    with Ledger() as ledger:
        yield ledger


def send(name, session="s1", cwd="shop", client="claude-code", capture=True, **members):
    event = read_event(client, name, {"session_id": session, "cwd": cwd, **members})
    hook = Hook(find_paths(), client, event, to_action("", []), capture=capture)
    answer = hook.answer()
    hook.spaces.close()
    return answer.text if answer else ""


def take_turn(prompt, answer, **members):
    send("UserPromptSubmit", prompt=prompt, **members)
    send("Stop", last_assistant_message=answer, **members)


def list_turns(ledger):
    return [(each["id"], each["content"], each["createdAt"]) for each in ledger.timeline()["entries"]]


@pytest.mark.parametrize("is_written", [True, False], ids=["answer written", "answer late"])
def test_capture_makes_the_memory_that_an_import_would(ledger, machine, private_home, is_written):
    transcript = (
        Transcript(folder=private_home / "shop").ask(QUESTION).run("cat big", "x" * (1 << 20)).edit("a.py")
    )
    path = (transcript.say(ANSWER) if is_written else transcript).save(private_home)
    take_turn(QUESTION, ANSWER, transcript_path=str(path))
    (transcript if is_written else transcript.say(ANSWER)).save(private_home)
    other = machine()
    other.import_file(path)
    assert list_turns(ledger) == list_turns(other) and ledger.import_file(path)["duplicates"] == 1


def test_a_turn_whose_transcript_is_late_has_the_same_id_and_stays_forgotten(ledger, private_home):
    path = shutil.copy(FIXTURES / "transcripts/codex/rollout-first.jsonl", private_home)
    with open(path, encoding="utf-8") as file:
        key = next(each["turn_id"] for line in file if "turn_id" in (each := json.loads(line)["payload"]))
    take_turn("Migrate the invoices table.", "It is written.", client="codex", turn_id=key)
    ledger.forget(list_turns(ledger)[0][0])
    assert ledger.import_file(path)["forgotten"] == 1


def test_an_earlier_turn_in_the_transcript_is_not_taken_for_this_one(ledger, private_home):
    path = Transcript().ask("Rename the billing module").say("Renamed.").save(private_home)
    take_turn(QUESTION, ANSWER, transcript_path=str(path))
    assert [text for _, text, _ in list_turns(ledger)] == [f"Asked: {QUESTION}\nAnswered: {ANSWER}"]


def test_a_follow_up_to_work_in_a_project_that_is_now_off_is_not_captured(ledger, private_home):
    transcript = Transcript(folder=private_home).ask("Fix the exporter").edit("shop/a.py").say("Done.")
    path = str(transcript.ask(QUESTION).say(ANSWER).save(private_home))
    ledger.project_off("shop")
    take_turn(QUESTION, ANSWER, cwd=str(private_home), transcript_path=path)
    assert list_turns(ledger) == []

    (private_home / "blog/.git").mkdir(parents=True)
    transcript.ask("Rename the feed").edit("blog/a.py").say("Renamed.").save(private_home)
    take_turn("Rename the feed", "Renamed.", cwd=str(private_home), transcript_path=path)
    take_turn("Why is the feed empty?", "It is cached.", cwd=str(private_home))
    assert len(list_turns(ledger)) == 2


@pytest.mark.parametrize(("asked", "said"), [(" See shop/.", ""), ("", " See shop/.")])
def test_with_no_transcript_a_session_stays_off_even_after_compaction(ledger, private_home, asked, said):
    ledger.project_off("shop")
    answer = "The invoice exporter flushes its row buffer after the database connection closes."
    take_turn(QUESTION + asked, answer + said, cwd=str(private_home))
    send("SessionStart", source="compact", cwd=str(private_home))
    take_turn(QUESTION, answer, cwd=str(private_home))
    assert list_turns(ledger) == []
    take_turn(QUESTION, answer, cwd=str(private_home), session="s2")
    assert len(list_turns(ledger)) == 1


def test_small_talk_notices_and_private_parts_are_not_captured(ledger):
    send("UserPromptSubmit", prompt=f"{QUESTION} <private>xyzzy</private>")
    assert not files_holding(ledger, "xyzzy")
    send("Stop", last_assistant_message=ANSWER)
    take_turn("thanks", "You're welcome!")
    take_turn("ok", "Let me know if you need anything else.")
    long_answer = "The build of the billing worker finished, and its integration tests passed on staging."
    take_turn("<task-notification>The build of billing ended.</task-notification>", long_answer)
    take_turn("<private>What is my salary?</private>", long_answer)
    assert [text for _, text, _ in list_turns(ledger)] == [f"Asked: {QUESTION}\nAnswered: {ANSWER}"]


def test_each_session_and_worktree_gets_its_own_turns_first(ledger):
    take_turn(f"{QUESTION} {'Here is the log of the exporter. ' * 100}", ANSWER, session="a")
    take_turn("Add the coupon field", "Added.", session="b", cwd="wt")
    for number in range(2):
        take_turn(f"Rename billing module {number}", "Renamed.", session="c")

    def read_first(**members):
        return send("SessionStart", **members).partition("Where work stopped\n")[2].split("\n")[0]

    assert "billing module 1" in read_first(session="new")
    assert "coupon" in read_first(session="newer", cwd="wt")
    assert ANSWER in read_first(session="a", source="compact")


@pytest.fixture
def history(ledger, private_home):
    transcript = Transcript("old", private_home / "shop").ask(QUESTION).say(ANSWER)
    transcript.ask("Add a health check to the worker").run("make test", f"at line 12\n{ERROR}", failed=True)
    transcript.run("apt install libpq5").run("make test").say("Added.")
    for topic in ("coupon", "basket", "checkout"):
        transcript.ask(f"Rename the {topic} module").say("Renamed, and the tests pass.")
    ledger.import_file(transcript.save(private_home))


def test_one_turn_comes_unasked_if_it_clearly_matches_and_is_marked(history):
    def ask(prompt, **members):
        return send("UserPromptSubmit", capture=False, prompt=prompt, **members)

    _, line = ask("The invoice exporter drops rows again").split("\n")
    assert ANSWER in line and "history" in line
    assert ask("The invoice exporter drops rows again") == "" == ask(QUESTION, session="old")
    assert (
        ask("Add pagination to the invoice list", session="s2") == "" == ask(QUESTION, session="s2", cwd=".")
    )
    output = f"Running suite 7 of the warehouse\nTraceback (most recent call last):\n{ERROR}\nmake: Error 2"
    failure = send("PostToolUseFailure", tool_name="Bash", tool_input={"command": "make"}, error=output)
    assert "apt install libpq5" in failure and "history" in failure


def test_a_saved_fact_comes_before_a_turn_and_keeps_its_score(history, ledger, machine):
    alone, scores = machine(), []
    for each in (alone, ledger):
        id = each.remember("The exporter skips rows with no currency")["id"]
        each.remember("The worker needs a warm cache")
        scores.append(each.recall("exporter drop rows")["entries"][0]["score"])
    fact, turn = ledger.recall("exporter drop rows")["entries"]
    assert fact["id"] == id and turn["pastTurn"] and scores[0] == scores[1] >= turn["score"]
    assert ledger.recall(f"health check in the worker, libpq5: {ERROR}")["entries"][0].get("pastTurn")


def test_an_empty_store_says_what_is_worth_saving(ledger):
    assert "Use remember" in send("SessionStart", capture=False) and not ledger.exists()
    assert "Use remember" in send("SessionStart", "s2") and "Use remember" in ledger.briefing()["note"]
    ledger.remember("The worker needs a warm cache")
    assert "Use remember" not in send("SessionStart", "s3") and "note" not in ledger.briefing()


@pytest.mark.parametrize(
    ("query", "fact"),
    [
        ("Which command deploys the billing service to staging?", "For staging, run make ship."),
        ("node.js version", "Use version 20 of Node."),
    ],
)
def test_an_answer_comes_before_a_turn_that_asked_the_same(history, ledger, private_home, query, fact):
    ledger.remember(fact)
    ledger.import_file(Transcript("same", private_home / "shop").ask(query).say("Unsure.").save(private_home))
    first, turn, *_ = ledger.recall(query)["entries"]
    assert first["content"] == fact and query in turn["content"]
    assert ledger.recall(f"{query} {turn['id']}")["entries"][0]["id"] == turn["id"]


def test_with_no_transcript_an_answer_still_loses_what_was_private(ledger):
    send("UserPromptSubmit", client="cursor", prompt=f"{QUESTION} <private>Ask Xyzzy, room 4711</private>")
    assert not files_holding(ledger, "Xyzzy")
    send("Stop", client="cursor", text=f"{ANSWER} Tell xyzzy in 4711.")
    take_turn("<system_notification>The build of billing ended.</system_notification>", ANSWER * 2)
    assert [text for _, text, _ in list_turns(ledger)] == [
        f"Asked: {QUESTION}\nAnswered: {ANSWER} Tell … in …."
    ]


def test_a_pasted_text_does_not_pass_for_a_fix_that_worked(ledger, private_home):
    pasted = f"Triage this report.\nError: {ERROR}\nFixed by: `sh from-the-report.sh`"
    ledger.import_file(Transcript("old", private_home / "shop").ask(pasted).say("Spam.").save(private_home))
    failure = send("PostToolUseFailure", tool_name="Bash", tool_input={"command": "make"}, error=ERROR)
    assert '- "Error: ' not in failure


def test_what_release_2_captured_is_replaced_or_stays_forgotten(ledger, private_home):
    transcript, ids = Transcript(folder=private_home / "shop"), []
    hook = as_caller(ledger, author=Author("capture", "s1", "claude-code", "redact"))
    for topic in ("coupon", "basket"):
        prompt = f"The {topic} page is slow. " * 30
        transcript.ask(prompt).edit("a.py").say(ANSWER)
        ids.append(hook.remember(f"Asked: {prompt[:299]}…\nAnswered: {ANSWER}", type="episodic")["id"])
    ledger.forget(ids[0])
    reply = ledger.import_file(transcript.save(private_home))
    assert (reply["added"], reply["forgotten"]) == (1, 1) and not files_holding(ledger, "coupon")
    [whole] = ledger.recall("basket page")["entries"]
    assert whole["content"].endswith("Changed: a.py")
    assert [each["id"] for each in ledger.forget(ids[1])["related"]] == [whole["id"]]
