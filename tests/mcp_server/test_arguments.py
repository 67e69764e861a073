import pytest

from ledger.errors import InputError
from mcp_server.tools import TOOLS


@pytest.mark.parametrize(
    ("tool", "given", "keywords"),
    [
        ("timeline", {"limit": " 5", "include_content": "True"}, {"limit": 5, "include_content": True}),
        ("timeline", {"limit": 1e30, "includeContent": 0}, {"limit": 2**53, "include_content": False}),
        ("timeline", {"limit": "", "tag": None}, {}),
        ("remember", {"content": {"on": True}, "tags": 7}, {"content": '{"on":true}', "tags": ["7"]}),
        ("remember", {"text": 42, "tags": "[draft], b,"}, {"content": "42", "tags": ["[draft]", "b"]}),
        ("remember", {"content": "x", "project": ""}, {"content": "x", "project": ""}),
        ("timeline", {"tag": ["ops"], "cursor": 20}, {"tag": "ops", "cursor": "20"}),
        ("get_at_risk", {"threshold": "0.5"}, {"threshold": 0.5}),
        ("relate", {"from_id": "a", "to": "b", "type": "c"}, {"from_id": "a", "to_id": "b", "relation": "c"}),
        ("query", {"sql": "s", "params": '[1, "a"]'}, {"sql": "s", "params": [1, "a"]}),
        ("query", {"sql": "s", "params": {"a": 1}}, {"sql": "s", "params": {"a": 1}}),
        ("verify", {"memory_id": "a", "user_id": "ana"}, {"id": "a", "user_id": "ana"}),
    ],
)
def test_arguments_are_read_as_they_were_meant(tool, given, keywords):
    assert TOOLS[tool].reader.read(given) == (keywords, [])


def test_the_real_name_wins_over_another_spelling_in_either_order():
    for given in ({"id": "a", "memory_id": "b"}, {"memory_id": "b", "id": "a"}):
        assert TOOLS["verify"].reader.read(given) == ({"id": "a"}, ["memory_id"])


@pytest.mark.parametrize(
    ("tool", "given", "message"),
    [
        ("verify", {"id": None}, "verify needs `id`"),
        ("chain", {"limit": "many"}, '`limit` must be a whole number, not "many"'),
        ("timeline", {"tag": ["a", "b"]}, "one string"),
        ("chain", {"limit": 2.5}, "whole number"),
        ("chain", {"limit": True}, "whole number"),
        ("chain", {"limit": 10**400}, r"whole number, not 10+\.\.\."),
        ("get_at_risk", {"threshold": "nan"}, "a number"),
        ("decay_fitness", {"dryRun": "perhaps"}, "true or false"),
        ("remember", {"content": "x", "tags": [["a"]]}, "list of strings"),
    ],
)
def test_a_value_that_could_mean_anything_is_refused(tool, given, message):
    with pytest.raises(InputError, match=message):
        TOOLS[tool].reader.read(given)
