import os
import shutil
import subprocess
import sys
import time
from contextlib import closing

import apsw
import pytest

from ledger.errors import InputError, MemsealError
from ledger.search import semantic, vectors
from ledger.search.corpus import Corpus
from tests import needs
from tests.insides import store_of
from tests.mcp_server.client import PATIENCE, start
from tests.search import paraphrases
from tests.transcripts import Transcript

PET, QUESTION = "Her golden retriever sleeps by the door.", "Who owns a dog?"
TEXTS = [PET, "Invoices are numbered per country.", "The lift is out of order again."]


@pytest.fixture(scope="module")
def model():
    """The real model's folder."""
    try:
        from ledger.search.embedding import download

        return download(semantic.DEFAULT_MODEL)
    except (ImportError, MemsealError) as error:
        return needs.lacking(f"the model {semantic.DEFAULT_MODEL} is unavailable: {error}")


@pytest.fixture
def enabled(ledger, model):
    for text in TEXTS:
        ledger.remember(text)
    ledger.enable_semantic(model)
    return ledger


def texts(ledger, query=QUESTION, **options):
    return [entry["content"] for entry in ledger.recall(query, **options)["entries"]]


def sql(ledger, statement):
    with closing(apsw.Connection(str(store_of(ledger).index.file.path))) as db:
        return db.execute(statement).get


def test_answers_that_share_no_word_are_found(ledger, model, tmp_path):
    paraphrases.load(ledger, tmp_path)
    assert paraphrases.answered(ledger) <= 2
    seen = []
    reply = ledger.enable_semantic(progress=lambda *step: seen.append(step))
    assert reply == {"enabled": True, "model": semantic.DEFAULT_MODEL, "embedded": 500, "waiting": 0}
    assert seen[-1] == ("Embedding", 500, 500)
    assert paraphrases.answered(ledger) >= 15


def test_semantic_search_obeys_filters_and_finds_nothing_for_the_unrelated(enabled):
    assert texts(enabled) == [PET]
    assert texts(enabled, tag="other") == []
    assert texts(enabled, "photosynthesis") == []


def test_a_new_memory_is_found_before_it_has_a_vector_and_after(enabled, machine):
    machine().remember("He drives a Toyota hatchback.")
    embedder = semantic.Embedder(store_of(enabled).index)
    with store_of(enabled).index.read() as snapshot:
        nearest = next(embedder.similarity(snapshot, "which car").nearest(Corpus(snapshot.index)))
        assert snapshot.verify_one(nearest).data["content"] == "He drives a Toyota hatchback."
    assert semantic.status(store_of(enabled).index)["waiting"] == 1
    embedder.catch_up()
    assert semantic.status(store_of(enabled).index)["waiting"] == 0
    assert texts(enabled, "which car")[0] == "He drives a Toyota hatchback."


@pytest.mark.parametrize("rescored", [1, 300])
def test_a_prefix_is_searched_by_meaning_and_alone(enabled, monkeypatch, rescored):
    monkeypatch.setattr("ledger.search.nearest.RESCORED", rescored)
    enabled.put("c/1/pet", "His beagle barks at night.")
    enabled.put("c/1/unread", "A puppy", text="")
    enabled.put_many([{"key": f"c/10/{n}", "value": "Owns a dog"} for n in range(30)])
    assert texts(enabled, prefix="c/1") == ["His beagle barks at night."]
    assert texts(enabled) == [PET] and semantic.status(store_of(enabled).index)["waiting"] == 0


def test_remember_loads_no_model_and_recall_no_hub(enabled):
    script = f"""if True:
        import sys
        from ledger import Ledger
        with Ledger({str(enabled.data_dir)!r}, {str(enabled.key_dir)!r}) as ledger:
            ledger.remember("One more.")
            assert not {{"numpy", "onnxruntime", "tokenizers"}} & set(sys.modules)
            assert ledger.recall({QUESTION!r})["entries"][0]["content"] == {PET!r}
        assert "huggingface_hub" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_forget_erases_the_vector_and_a_late_one_is_not_stored(enabled):
    pos, vector = sql(enabled, "SELECT pos, vector FROM vectors ORDER BY pos LIMIT 1")
    enabled.forget(enabled.recall(QUESTION)["entries"][0]["id"])
    enabled.close()
    assert not any(
        vector in file.read_bytes() for file in store_of(enabled).index.file.folder.glob("index.db*")
    )
    with store_of(enabled).index.edit() as db:
        vectors.save(db, [(pos, None, vector)])
    assert sql(enabled, "SELECT count(*) FROM vectors") == 2
    assert texts(enabled) == []


def test_a_rebuilt_index_keeps_the_vectors(enabled):
    store_of(enabled).index.rebuild()
    assert sql(enabled, "SELECT count(*) FROM vectors") == 3
    assert texts(enabled) == [PET]


def test_disable_drops_the_vectors(enabled):
    assert enabled.disable_semantic() == {"enabled": False}
    assert sql(enabled, "SELECT count(*) FROM vectors") == 0
    assert texts(enabled) == []
    assert enabled.audit()["valid"]


def test_without_its_model_recall_falls_back_and_warns(ledger, machine, model, tmp_path):
    ledger.remember(PET)
    ledger.enable_semantic(shutil.copytree(model, tmp_path / "model"))
    shutil.rmtree(tmp_path / "model")
    reply = machine().recall("retriever")
    assert reply["count"] == 1
    assert "keyword search only" in reply["warning"] and "memseal semantic enable" in reply["warning"]


def test_without_the_extra_recall_falls_back_and_enable_names_the_extra(enabled, machine, monkeypatch):
    monkeypatch.delitem(sys.modules, "ledger.search.embedding")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    reply = machine().recall("retriever")
    assert reply["count"] == 1
    assert ".[semantic]" in reply["warning"]
    with pytest.raises(InputError, match=r"\.\[semantic\]"):
        enabled.enable_semantic()


def test_a_folder_without_a_valid_model_is_refused_and_changes_nothing(enabled, model, tmp_path):
    with pytest.raises(InputError, match="has no model"):
        enabled.enable_semantic(tmp_path / "absent")
    shutil.copy(model / "tokenizer.json", tmp_path)
    (tmp_path / "model.onnx").write_bytes(b"not a model")
    with pytest.raises(InputError, match="cannot be used"):
        enabled.enable_semantic(tmp_path)
    assert texts(enabled) == [PET]


@pytest.mark.parametrize("cached", [[], ["tokenizer.json"]], ids=["nothing", "the tokenizer"])
def test_offline_with_part_of_the_model_the_download_is_asked_for(
    ledger, model, cached, tmp_path, monkeypatch
):
    from huggingface_hub import constants

    snapshot = tmp_path.joinpath("cache", *model.parts[-3:])
    snapshot.mkdir(parents=True)
    for name in cached:
        shutil.copy(model / name, snapshot)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    ledger.remember(PET)
    with pytest.raises(MemsealError, match="needs a download") as raised:
        ledger.enable_semantic()
    assert raised.value.code == "remote_failed"
    (snapshot / "onnx").mkdir()
    shutil.copy(model / "tokenizer.json", snapshot)
    shutil.copy(model / "onnx/model_quantized.onnx", snapshot / "onnx/model.onnx")
    assert ledger.enable_semantic()["enabled"]


def test_a_server_embeds_in_the_background(enabled):
    with start(enabled.data_dir.parent) as server:
        server.call("remember", content="He drives a Toyota hatchback.")
        for _ in range(PATIENCE * 10):
            if sql(enabled, "SELECT count(*) FROM vectors") == 4:
                break
            time.sleep(0.1)
        assert semantic.status(store_of(enabled).index)["waiting"] == 0
        assert server.call("recall", query="which car")["entries"][0]["content"].endswith("hatchback.")


def test_importing_the_runtime_leaves_no_telemetry(private_home):
    pytest.importorskip("tokenizers")
    environment = {
        name: value for name, value in os.environ.items() if name not in ("CI", "ORT_DISABLE_TELEMETRY")
    }
    subprocess.run([sys.executable, "-c", "import ledger.search.embedding"], env=environment, check=True)
    assert not list(private_home.iterdir())


def test_a_cue_finds_its_memory_by_meaning(enabled):
    text = "Every user-facing change needs a line in CHANGES.md."
    enabled.remember(text, cues=["What belongs in the changelog?", "announcing what a version brings"])
    assert texts(enabled, "Do I need a release note for this fix?", min_score=0.1)[:1] == [text]


def test_texts_in_a_language_that_the_model_lacks_are_not_alike_for_that(enabled):
    for text in (
        "Rechnungen werden zehn Jahre lang aufbewahrt.",
        "Der Drucker im zweiten Stock braucht neuen Toner.",
        "Freitags wird niemals etwas ausgeliefert.",
        "Die Kaffeemaschine gehört dem Vertrieb.",
        "Zeitstempel speichern wir immer ohne Zeitzone.",
    ):
        assert "similar" not in enabled.remember(text, similar=True)
    assert texts(enabled, "ja bitte, mach weiter und beeile dich") == []


def test_a_typo_a_fragment_and_a_short_word_of_another_script_go_by_words(enabled):
    wanted = {"密钥": "密钥轮换每月一次", "gres": "We use Postgres", "stagng": "Staging deploys on Tuesdays"}
    peanuts = "She gets a rash from peanuts and shellfish."
    enabled.remember_many(
        [*wanted.values(), peanuts, "ฐานข้อมูลอยู่ที่กรุงเทพ", "パスワードを変更する", "La migración falló"]
    )
    for query, text in wanted.items():
        assert texts(enabled, query) == [text]
    assert texts(enabled, "allergies")[0] == peanuts  # a rare word that is near none in the store


def test_the_past_is_searched_with_todays_vectors(enabled, monkeypatch):
    then, note = enabled.recall(QUESTION)["entries"], enabled.checkpoint()
    for number in range(3):
        enabled.remember(f"Sam owns dog number {number}.")
    assert PET not in texts(enabled, limit=1)
    monkeypatch.setattr("ledger.search.nearest.FARTHEST", 3)  # as if later memories were many
    monkeypatch.setattr(vectors, "save", None)
    assert enabled.recall(QUESTION, as_of=note)["entries"] == then and then[0]["content"] == PET


def test_past_turns_push_no_fact_out_of_a_lone_hooks_reach(enabled, tmp_path):
    transcript = Transcript()
    for number in range(4):
        transcript.ask(f"Rename billing module {number}").say("Renamed.")
    enabled.import_file(transcript.save(tmp_path))
    embedder = semantic.Embedder(store_of(enabled).index)
    embedder.catch_up()
    embedder.scanned = 2
    with store_of(enabled).index.read() as snapshot:
        nearest = embedder.similarity(snapshot, QUESTION).nearest(Corpus(snapshot.index))
        assert {each.data["content"] for each in snapshot.verify(nearest).values()} == set(TEXTS[-2:])
