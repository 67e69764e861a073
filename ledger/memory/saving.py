"""Save a new memory: decide where it belongs, and write it there."""

from contextlib import AbstractContextManager

from ledger.errors import InputError
from ledger.memory import corrections, ids, validation, write
from ledger.memory.caller import Caller
from ledger.memory.gate import ALL_PROJECTS
from ledger.memory.relations import DERIVED_FROM, link
from ledger.memory.replies import RememberReply
from ledger.memory.routing import Route, choose_space
from ledger.memory.spaces import Spaces, write_as
from ledger.proof.record import Json
from ledger.store.index.snapshot import Writer
from ledger.store.snapshot import VerifiedRecord


def remember(
    spaces: Spaces, caller: Caller, content: str, labels: Json, supersedes: str | None, *, keep_pin: bool
) -> tuple[RememberReply, VerifiedRecord]:
    """`labels` are the caller's arguments by name. With `supersedes`, each that is None is the older memory's."""
    project = caller.interpret(labels["project"])
    is_own_preference = validation.check_type(labels["type"]) == "preference" and not caller.is_agent
    if project is None and not is_own_preference:
        project = caller.project
    draft = validation.build_draft(content, labels | {"project": project, "client": caller.author.client})
    draft = _place(caller, draft, labels["project"])
    omitted = [name for name, value in labels.items() if value is None and name != "tags"]
    route = choose_space(spaces, draft, supersedes, omitted)
    with _begin(spaces, caller, route) as writer:
        older = ids.require(writer, route.older) if route.older else None
        draft = write.inherit_labels(draft, older, omitted) if older else route.draft or draft
        reply, memory = write.remember(writer, caller.author, draft, older, keep_pin=keep_pin)
    return route.describe(reply), memory


def _begin(spaces: Spaces, caller: Caller, route: Route) -> AbstractContextManager[Writer]:
    """A memory that replaces none changes no state, so it needs neither the index's lock nor a check."""
    return write_as(caller.reader(), route.store) if route.older else spaces.append(route.store)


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
    route = choose_space(spaces, draft, wrong, omitted)
    with write_as(caller.reader(), route.store) as writer:
        older = ids.require(writer, route.older) if route.older else None
        if older:
            write.rate(writer, "deprecate", older)
            draft = write.inherit_labels(draft, older, omitted)
        reply, _ = write.remember(writer, caller.author, draft, older)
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
    draft = _place(caller, draft, labels["project"] or "")
    route = choose_space(spaces, draft, correction_id, omitted)
    with write_as(caller.reader(), route.store) as writer:
        reply, antipattern = write.remember(writer, caller.author, draft, None)
        if route.older:
            link(writer, antipattern, correction, DERIVED_FROM)
    return route._replace(note=None).describe(reply)


def _place(caller: Caller, draft: Json, project: str | None) -> Json:
    """Say where an agent's memory with no project belongs. `project` is its argument, if it gave one."""
    if project == ALL_PROJECTS:
        raise InputError('A memory cannot have the project "*". For everywhere, pass "".')
    draft, here = draft | {"via": caller.author.via}, caller.workplace
    if not caller.is_agent or "project" in draft:
        return draft
    if project is None and here.folder:
        draft["folder"] = here.folder
    elif draft["type"] == "antipattern" and any(here):
        draft["savedIn"] = str(here.project or here.folder)
    return draft
