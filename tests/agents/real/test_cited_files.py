"""Reading a cited file brings its memory, in the real Claude Code."""

from tests.agents.real.drivers import ClaudeCode
from tests.agents.real.mock_model import Call
from tests.agents.real.test_clients import bury_memories, read

FACT = "Rounding is done in src/tax.py, and never in the views."


def test_reading_a_cited_file_brings_its_memory_once(install):
    client = install(ClaudeCode)
    client.set_up()
    for name in ("tax", "cart"):
        client.write(f"shop/src/{name}.py", "pass\n")
    client.memseal("remember", FACT)
    bury_memories(client)
    cart, tax = (
        Call("Read", {"file_path": str(client.project / f"src/{name}.py")}) for name in ("cart", "tax")
    )
    requests = client.ask("Hello", cart, tax, client.shell("cat src/tax.py"))
    assert [read(request).count(FACT) for request in requests] == [0, 0, 1, 1]
