"""Save a new memory: decide where it belongs, and write it there."""

from typing import NamedTuple

from ledger.errors import InputError
from ledger.memory import corrections, ids, validation, write
from ledger.memory.caller import Caller
from ledger.memory.gate import ALL_PROJECTS
from ledger.memory.origin import add_origin
from ledger.memory.rating import dispute_event
from ledger.memory.relations import DERIVED_FROM, find_latest, link
from ledger.memory.replies import RememberReply
from ledger.memory.routing import Route, choose_space, choose_space_for_update
from ledger.memory.spaces import Spaces, write_as
from ledger.memory.whereabouts import note_origin
from ledger.proof.record import Json, content_hash
from ledger.search.queries import find_by_text
from ledger.store.index.schema import text_key
from ledger.store.index.snapshot import Writer
from ledger.store.snapshot import VerifiedRecord


class Plan(NamedTuple):
    """A checked memory, and where it goes."""

    route: Route
    draft: Json
    omitted: list[str]
    """The labels that it takes from the memory that it replaces."""
    project: str | None


def plan(spaces: Spaces, caller: Caller, content: str, labels: Json, supersedes: str | None) -> Plan:
    """`labels` are the caller's arguments by name. With `supersedes`, each that is None is the older memory's."""
    project = caller.interpret(labels["project"])
    is_own_preference = validation.check_type(labels["type"]) == "preference" and not caller.is_agent
    if project is None and not is_own_preference:
        project = caller.project
    draft = validation.build_draft(content, labels | {"project": project, "client": caller.author.client})
    draft = _place(caller, draft, labels["project"])
    omitted = [name for name, value in labels.items() if value is None and name != "tags"]
    route = choose_space_for_update(spaces, draft, supersedes, omitted)
    draft = route.draft or draft
    return Plan(route, draft if route.older else add_origin(draft, project), omitted, project)


def remember(
    spaces: Spaces, caller: Caller, new: Plan, *, keep_pin: bool
) -> tuple[RememberReply, VerifiedRecord]:
    if not new.route.older:
        # A new text that replaces none changes no state, so it needs neither the index's lock nor a check.
        with spaces.append(new.route.store) as writer:
            if not (caller.confined and _has_text(writer, new.draft)):
                reply, memory = write.remember(writer, caller.author, new.draft, None)
                note_origin(new.route.store, memory.data, new.project)
                return new.route.describe(reply), memory
    with write_as(caller.reader(), new.route.store) as writer:
        return save(writer, caller, new, keep_pin=keep_pin)


def save(
    writer: Writer, caller: Caller, new: Plan, *, keep_pin: bool = False
) -> tuple[RememberReply, VerifiedRecord]:
    named = ids.require(writer, new.route.older) if new.route.older else None
    older, draft = find_latest(writer, named) if named else None, new.draft
    if older:
        draft = add_origin(write.inherit_labels(draft, older, new.omitted), new.project, older.data)
    reply, memory = _write(writer, caller, draft, older, keep_pin=keep_pin)
    write.explain_latest(writer, named, older, reply)
    note_origin(new.route.store, memory.data, new.project)
    return new.route.describe(reply), memory


def _has_text(writer: Writer, draft: Json) -> bool:
    digest = content_hash(draft["content"])
    return digest in writer.unindexed or bool(list(find_by_text(writer, [text_key(digest)])))


def _write(
    writer: Writer, caller: Caller, draft: Json, older: VerifiedRecord | None, *, keep_pin: bool = False
) -> tuple[RememberReply, VerifiedRecord]:
    if caller.confined:
        return write.remember_once(writer, caller.author, draft, older, caller.project)
    return write.remember(writer, caller.author, draft, older, keep_pin=keep_pin)


def log_correction(
    spaces: Spaces, caller: Caller, parts: tuple[str, str, str | None], labels: Json, wrong: str | None
) -> RememberReply:
    """Deprecate and supersede the `wrong` memory, and take its project, privacy and cues unless they are given."""
    text, details = corrections.build_correction(*parts)
    project = caller.project if labels["project"] is None else caller.interpret(labels["project"])
    own = {"type": "correction", "project": project, "client": caller.author.client}
    draft = _place(
        caller, validation.build_draft(text, labels | own) | {"details": details}, labels["project"]
    )
    omitted = [name for name in ("project", "private", "cues") if labels[name] is None]
    route = choose_space_for_update(spaces, draft, wrong, omitted)
    draft = route.draft or draft
    with write_as(caller.reader(), route.store) as writer:
        named = older = ids.require(writer, route.older) if route.older else None
        if named:
            writer.append(dispute_event(named, by_agent=caller.is_agent))
            older = find_latest(writer, named)
            draft = write.inherit_labels(draft, older, omitted)
        draft = add_origin(draft, project, older.data if older else None)
        reply, memory = _write(writer, caller, draft, older)
        write.explain_latest(writer, named, older, reply)
    note_origin(route.store, memory.data, project)
    return route.describe(reply)


def derive_antipattern(
    spaces: Spaces, caller: Caller, correction_id: str, content: str | None, labels: Json
) -> RememberReply:
    """Make a rule of a correction. Each label that is None is the correction's."""
    with spaces.read(by=caller.reader(ALL_PROJECTS)) as view:
        correction = ids.require_across(view, correction_id)
    text = corrections.word_as_rule(correction)
    own = {
        "type": "antipattern",
        "project": caller.interpret(labels["project"]),
        "client": caller.author.client,
    }
    omitted = ["tags", "category", *(name for name, value in labels.items() if value is None)]
    draft = write.inherit_labels(validation.build_draft(content or text, labels | own), correction, omitted)
    draft = add_origin(_place(caller, draft, labels["project"] or ""), caller.project, correction.data)
    route = choose_space(spaces, draft, correction_id, omitted)
    with write_as(caller.reader(), route.store) as writer:
        reply, antipattern = _write(writer, caller, draft, None)
        if route.older:
            link(writer, antipattern, correction, DERIVED_FROM)
    note_origin(route.store, antipattern.data, caller.project)
    return route._replace(note=None).describe(reply)


def _place(caller: Caller, draft: Json, project: str | None) -> Json:
    """Say where an agent's memory with no project belongs. `project` is its argument, if it gave one."""
    if project == ALL_PROJECTS:
        raise InputError('A memory cannot have the project "*". For everywhere, pass "".')
    draft, here = draft | {"via": caller.author.via}, caller.workplace
    if not caller.is_agent:
        return draft
    if "project" in draft:
        is_elsewhere = here.project and draft["project"].casefold() != here.project.casefold()
        if is_elsewhere and draft["type"] == "antipattern":
            draft["savedIn"] = "*"  # not this project's name, since that one's team may get the record
        return draft
    if project is None and here.folder:
        draft["folder"] = here.folder
    elif draft["type"] == "antipattern" and any(here):
        draft["savedIn"] = str(here.project or here.folder)
    return draft
