"""The `conversations.json` of ChatGPT's and Claude's data exports: an array with an object for each chat."""

import re
from collections.abc import Iterator

from ledger.proof.jsonstream import Readable
from ledger.proof.record import Json
from ledger.transfer.readers.drafts import Skipped
from ledger.transfer.readers.json_files import read_values
from ledger.transfer.transcripts.records import get_object, get_text, join_blocks, list_objects
from ledger.transfer.transcripts.turns import Action, Found, Session

_SPOKEN = ("text", "multimodal_text", None)
_CITATION = re.compile("\ue200[^\ue200\ue201]*\ue201|【[^【】]*†[^【】]*】")


def read(text: Readable) -> Iterator[Found]:
    for where, chat in read_values(text):
        if type(chat) is dict and type(chat.get("mapping")) is dict:
            yield from _read_chatgpt(chat).end()
        elif type(chat) is dict and type(chat.get("chat_messages")) is list:
            yield from _read_claude(chat).end()
        else:
            yield Skipped("Chats of an unknown form, with no `mapping` or `chat_messages`", where)


def _read_chatgpt(chat: Json) -> Session:
    session = Session("chatgpt", get_text(chat, "conversation_id", "id"))
    for id, message in _follow_branch(chat):
        content, role = get_object(message, "content"), get_object(message, "author").get("role")
        is_hidden = get_object(message, "metadata").get("is_visually_hidden_from_conversation")
        is_spoken = content.get("content_type") in _SPOKEN and message.get("recipient") in ("all", None)
        text = _CITATION.sub("", join_blocks(content.get("parts")))
        time = message.get("create_time") or chat.get("create_time")
        if is_hidden or role not in ("user", "assistant"):
            continue
        if role == "user" and is_spoken:
            session.ask(id, time, text)
        elif is_spoken:
            session.resume(id, time)
            session.say(text)
        elif message.get("recipient") not in ("all", None):
            session.call(id, Action())
    return session


def _follow_branch(chat: Json) -> list[tuple[str, Json]]:
    """Return the messages that lead to the chat's current one. An edit or a retry leaves other branches behind."""
    nodes: Json = chat["mapping"]
    id = get_text(chat, "current_node")
    if id not in nodes:
        id = next(reversed(nodes), "")
    branch: dict[str, Json] = {}
    while id in nodes and id not in branch:
        node = get_object(nodes, id)
        branch[id], id = get_object(node, "message"), get_text(node, "parent")
    return list(reversed(branch.items()))


def _read_claude(chat: Json) -> Session:
    session = Session("claude", get_text(chat, "uuid"))
    for message in list_objects(chat["chat_messages"]):
        # `text` has the thoughts too, and a placeholder for each tool call.
        blocks = [block for block in list_objects(message.get("content")) if block.get("type") == "text"]
        text = join_blocks(blocks) or get_text(message, "text")
        time = message.get("created_at") or chat.get("created_at")
        if message.get("sender") == "assistant":
            session.resume(get_text(message, "uuid"), time)
            session.call("", Action())  # a retry replaces the earlier answer
            session.say(text)
        else:
            session.ask(get_text(message, "uuid"), time, "\n".join([text, *_list_pasted(message)]))
    return session


def _list_pasted(message: Json) -> list[str]:
    """Claude turns a long pasted text into an attachment. A file that the user chose is left out."""
    attachments = list_objects(message.get("attachments"))
    pasted = (
        each for each in attachments if re.fullmatch(r"(?:paste[\w-]*\.txt)?", get_text(each, "file_name"))
    )
    return [get_text(each, "extracted_content") for each in pasted]
