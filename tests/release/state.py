KEPT = (
    "id",
    "log",
    "index",
    "leafHash",
    "createdAt",
    "content",
    "tags",
    "type",
    "category",
    "project",
    "client",
)
DERIVED = ("fitness", "accessCount", "reinforcementCount", "archived", "supersededBy")


def state_of(ledger):
    """Every memory with its standing, in a form that is the same on each machine that holds it."""
    own = ledger.key().partition("+")[0]
    entries = ledger.timeline(limit=-1)["entries"]
    memories = [ledger.get_memory(f"{entry['id']}@{entry.get('log', own)}") for entry in entries]
    return [
        {name: memory[name] for name in (*KEPT, *DERIVED) if name in memory}
        | {
            "relations": sorted(
                f"{link['relation']} {link['direction']} {link['id']}" for link in memory["relations"]
            )
        }
        for memory in memories
    ]


SINCE_3 = (
    "cues",
    "when",
    "expires",
    "folder",
    "branch",
    "pastTurn",
    "pinned",
    "disputed",
    "private",
    "via",
    "session",
)


def describe_whole(ledger):
    """`state_of`, with what release 3 added: more members, the keyed values and the list of changes."""
    memories = state_of(ledger)
    for memory in memories:
        shown = ledger.get_memory(memory["id"])
        memory |= {name: shown[name] for name in SINCE_3 if name in shown}
    return {
        "memories": memories,
        "values": {key: repr(ledger.get(key)) for key in ledger.keys()},  # noqa: SIM118 - it is no dict
        "actions": sorted(change["action"] for change in ledger.log(limit=-1)["changes"]),
    }
