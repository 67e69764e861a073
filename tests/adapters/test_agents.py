"""The frameworks' real loops, each against a mock model on loopback, and the page that shows one."""

import json
import runpy
import sys

import pytest

from ledger import Ledger
from tests.agents.real.mock_model import Call
from tests.needs import ROOT
from tests.test_docs import list_snippets

AGENTS = '''
import sys

import anthropic
from langchain_core.messages import AIMessage
from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from ledger import Ledger
from ledger.adapters.anthropic import MemsealMemoryTool
from ledger.adapters.langgraph import MemsealStore

client = anthropic.Anthropic(base_url=sys.argv[1], api_key="dummy", max_retries=0)
ASKED = {"model": "mock", "max_tokens": 99}


def save(text: str) -> str:
    """Save a note."""
    get_store().put(("c", "1"), "note", {"text": text})
    return "Saved."


def look(query: str) -> str:
    """Search the notes."""
    return get_store().search(("c", "1"), query=query)[0].value["text"]


def ask_model(state):
    said = [{"role": "user", "content": state["messages"][-1].content}]
    tools = [{"name": tool.__name__, "input_schema": {"type": "object"}} for tool in (save, look)]
    with client.messages.stream(messages=said, tools=tools, **ASKED) as stream:
        blocks = stream.get_final_message().content
    calls = [{"name": each.name, "args": each.input, "id": each.id} for each in blocks if each.type == "tool_use"]
    return {"messages": [AIMessage("", tool_calls=calls)]}


graph = StateGraph(MessagesState).add_node("model", ask_model).add_node("tools", ToolNode([save, look]))
graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
with Ledger("data", "keys") as ledger:
    agent = graph.compile(store=MemsealStore(ledger, session_key="thread_id"))
    agent.invoke({"messages": "Hello"}, {"configurable": {"thread_id": "graph"}})
    tool = MemsealMemoryTool(ledger.with_session("runner"), prefix="c/2")
    hello = [{"role": "user", "content": "Hello"}]
    client.beta.messages.tool_runner(messages=hello, tools=[tool], stream=True, **ASKED).until_done()
'''


def test_the_page_a_graph_and_the_tool_runner_remember_and_leave_receipts(model, run_alone, private_home):
    """They share a process, since to import the frameworks takes far longer than to run them."""
    model.script += [
        Call("save", {"text": "Allergic to walnuts"}),
        Call("look", {"query": "walnuts"}),
        "Noted.",
        Call("memory", {"command": "create", "path": "/memories/tea.md", "file_text": "Likes oolong"}),
        Call("memory", {"command": "view", "path": "/memories/../../1"}),
        Call("memory", {"command": "view", "path": "/memories/tea.md"}),
    ]
    printed = run_alone("\n".join([*list_snippets(ROOT / "docs/agents.md", "python"), AGENTS]), model.url)
    check_the_page(printed, private_home / "shop")
    assert model.requests[2]["messages"][-1]["content"] == "Allergic to walnuts"
    refused, shown = (request["messages"][-1]["content"][0] for request in model.requests[-2:])
    assert refused["is_error"] and "1\\tLikes oolong" in json.dumps(shown)
    with Ledger(private_home / "data", private_home / "keys") as ledger:
        for session, key in (("graph", "c/1/note"), ("runner", "c/2/memories/tea.md")):
            (receipt,) = ledger.receipts(session=session)["receipts"]
            assert receipt["shown"] == [ledger.get_item(key)["id"]]


def check_the_page(printed, folder):
    assert printed.count("allergic to walnuts") >= 2 and "VERIFIED" in printed.upper()
    assert "items  session ticket-2" in printed
    held = b"".join(path.read_bytes().lower() for path in folder.rglob("*") if path.is_file())
    assert b"walnut" not in held and b"alice" not in held and b"aisle" in held


@pytest.mark.parametrize("extra", ["langgraph", "anthropic"])
def test_an_adapter_names_the_extra_that_it_lacks(monkeypatch, extra):
    for name in (extra, *(name for name in sys.modules if name.startswith(f"{extra}."))):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match=rf'pip install "\.\[{extra}\]"'):
        runpy.run_path(str(ROOT / f"ledger/adapters/{extra}.py"))
