"""What one call costs, over stdio from a minimal client, with default settings. Times are medians."""

import random
from functools import partial
from itertools import cycle

from tests.bench import servers
from tests.bench.report import Row, at_most_times, ms
from tests.bench.sets import OWN
from tests.bench.stores import command, read_lines
from tests.bench.timing import Server, race

ROUNDS = 15


def peer(bench):
    """Take turns with `@modelcontextprotocol/server-memory`, which has an entity for each memory and no checks."""
    if not bench.peers:
        return
    texts = cycle(each["content"] for each in bench.memories(3000, random.randrange(10**8, 10**9)))
    questions = cycle(bench.questions)
    with (
        Server([command("memseal-mcp")], bench.store(bench.medium)) as ours,
        servers.start_server_memory(bench, bench.medium) as theirs,
    ):
        create = partial(theirs.call, "create_entities")
        runners = {
            ("remember", ours): (lambda: ours.call("remember", content=next(texts)), 20),
            ("remember", theirs): (lambda: create(entities=[servers.to_entity(next(texts))]), 1),
            ("recall", ours): (lambda: ours.call("recall", query=next(questions)), 20),
            ("recall", theirs): (lambda: theirs.call("search_nodes", query=next(questions)), 1),
        }
        cost = race(runners, ROUNDS)
    for tool in ("remember", "recall"):
        result = f"{ms(cost[tool, ours])}; server-memory {ms(cost[tool, theirs])}"
        yield Row(f"`{tool}` over MCP at {bench.medium:,}", result)


def agent(bench):
    """In the agent profile, `remember` also indexes the memory and searches for look-alikes."""
    place, first = bench.store(bench.medium), random.randrange(10**8, 10**9)
    texts, questions = cycle(each["content"] for each in bench.memories(3000, first)), cycle(bench.questions)
    with (
        Server([command("memseal-mcp")], place) as full,
        Server([command("memseal-mcp"), "--profile", "agent"], place) as short,
    ):
        runners = {
            "remember": (lambda: full.call("remember", content=next(texts)), 20),
            "recall": (lambda: full.call("recall", query=next(questions)), 20),
            "agent": (lambda: short.call("remember", content=next(texts)), 20),
        }
        cost = race(runners, ROUNDS)
    result = f"{ms(cost['agent'])}; in the full one {ms(cost['remember'])}, and `recall` {ms(cost['recall'])}"
    yield Row(f"`remember` in the agent profile at {bench.medium:,}", result)


def overheads(bench):
    """What screening adds to a `remember`, and what receipts, queued on disk, and use counts add to a `recall`.

    Two servers on one store take turns, for 1,000 calls each.
    """
    place = bench.store(bench.medium)
    # A text that recurs is screened only once, so each gets a number.
    notes = cycle(read_lines(OWN / "coding" / "memories.jsonl"))
    coding = [f"{next(notes)['content']} {number}" for number in range(1000)]
    cases = (
        ("Screening for secrets: `remember`", "remember", "content", coding, ["--secrets", "keep"], 1.05),
        ("Durable receipts: `recall`", "recall", "query", bench.questions, ["--read-only"], 1.1),
    )
    for measure, tool, argument, inputs, flags, allowed in cases:
        with (
            Server([command("memseal-mcp")], place) as usual,
            Server([command("memseal-mcp"), *flags], place) as bare,
        ):
            given = {usual: cycle(inputs), bare: cycle(inputs)}
            cost = race({s: (lambda s=s: s.call(tool, **{argument: next(given[s])}), 5) for s in given}, 200)  # noqa: B023
        yield at_most_times(measure, cost[usual], cost[bare], allowed, f"`{' '.join(flags)}`")
