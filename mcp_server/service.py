"""Joins the protocol to the library: a call becomes one method of the caller's `Ledger`, and its reply JSON."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

from mcp import MCPError, types
from mcp.server import Server

from ledger.errors import AUDIT, InputError, MemsealError, run
from ledger.system.hints import describe_error, for_agent
from ledger.system.logs import log
from ledger.system.paths import StorePaths, user_folder
from mcp_server.export_tool import export_inline, export_to_file
from mcp_server.jsonrpc import to_json
from mcp_server.ledgers import OpenStores
from mcp_server.options import Options
from mcp_server.roots import Context, Roots
from mcp_server.scheduler import Scheduler
from mcp_server.tools import FORGET, TOOL_FOR_COMMAND, TOOLS, Tool, instructions

T = TypeVar("T")
Result = dict[str, Any]

BRIEFING = types.Resource(
    uri="memseal://briefing",
    name="briefing",
    description="What to know before starting: preferences, mistakes to avoid, recent decisions.",
    mime_type="text/markdown",
)
MAX_IGNORED = 20


@dataclass(frozen=True)
class Caller:
    # The only user that its token is good for. None when there is no token, and it may name any user.
    bound_to: str | None
    client: str | None
    project: str


def build_server(options: Options, users: OpenStores, default_user: str) -> Server[Any]:
    service = _Service(options, users, default_user)
    server: Server[Any] = Server(
        "memseal",
        version=version("memseal"),
        instructions=service.word(instructions(options.tools), users.paths(default_user)),
        # No argument is mirrored in a header, so the package need not list the tools to check each call.
        get_tool_input_schema=lambda _: None,
        on_list_tools=service.list_tools,
        on_list_resources=service.list_resources,
        on_list_resource_templates=service.list_resource_templates,
        on_read_resource=service.read_resource,
    )
    server.add_request_handler("tools/call", types.CallToolRequestParams, service.call_tool)
    server.add_notification_handler(
        "notifications/roots/list_changed", types.NotificationParams, service.roots.changed
    )
    server.middleware.clear()  # The package adds OpenTelemetry by default.
    return server


class _Service:
    def __init__(self, options: Options, users: OpenStores, default_user: str) -> None:
        self.roots = Roots()
        self._options = options
        self._users = users
        self._default_user = default_user
        self._tool_for = {
            command: tool for command, tool in TOOL_FOR_COMMAND.items() if tool in options.tools
        }
        self._turns: dict[str | None, Scheduler] = defaultdict(
            partial(Scheduler, may_block=options.http is None)
        )

    async def list_tools(self, *_: object) -> types.ListToolsResult:
        tools = [types.Tool.model_validate(tool.definition()) for tool in self._options.tools.values()]
        return types.ListToolsResult(tools=tools)

    async def list_resources(self, *_: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=[BRIEFING] if "briefing" in self._options.tools else [])

    async def list_resource_templates(self, *_: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult | types.InputRequiredResult:
        if params.uri != BRIEFING.uri or "briefing" not in self._options.tools:
            sentence = "There is no such resource. `resources/list` names those that there are."
            raise MCPError(types.INVALID_PARAMS, sentence, {"uri": params.uri})
        if question := self.roots.question(context, params):
            return question
        try:
            text = await self._in_turn(context, params, TOOLS["briefing"], self._briefing)
        except MemsealError as error:
            raise MCPError(types.INTERNAL_ERROR, self._failure(error, context)["error"]) from error
        contents = types.TextResourceContents(uri=BRIEFING.uri, mime_type=BRIEFING.mime_type, text=text)
        return types.ReadResourceResult(contents=[contents])

    async def call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> Result | types.InputRequiredResult:
        started = time.monotonic()
        try:
            tool = self._offered(params.name)
            keywords, ignored = tool.reader.read(params.arguments or {})
            if tool.uses_project and (question := self.roots.question(context, params)):
                return question
            notes = {"ignored": [name[:100] for name in ignored[:MAX_IGNORED]]} if ignored else {}
            return _result(
                await self._in_turn(context, params, tool, partial(self._call, tool, keywords, notes))
            )
        except MemsealError as error:
            log.debug("The call failed (%s)", error.code, exc_info=True)
            failure = error
        except Exception as error:
            log.exception("%s failed", params.name)
            cause = f"{params.name} failed with an internal error ({type(error).__name__}). "
            failure = MemsealError(cause + "To check the store, " + AUDIT, code="internal")
        finally:
            log.debug("%r took %.1f ms", params.name[:100], (time.monotonic() - started) * 1000)
        reply = self._failure(failure, context, (params.arguments or {}).get("userId"))
        return _result([reply["error"]]) | {"isError": True, "structuredContent": reply}

    def word(self, reply: T, paths: StorePaths | None) -> T:
        return for_agent(reply, paths, self._tool_for)

    def _failure(self, error: MemsealError, context: Context, named: object = None) -> Result:
        paths = None
        with suppress(InputError):  # The name may be what failed.
            paths = self._users.paths(str(_bound_user(context) or named or self._default_user))
        return describe_error(error, _sendable(self.word(error.message, paths)), paths)

    def _offered(self, name: str) -> Tool:
        if tool := self._options.tools.get(name):
            return tool
        if name not in TOOLS:
            raise InputError(f"Unknown tool {name[:100]!r}. The tools are: {', '.join(self._options.tools)}.")
        if self._options.read_only and TOOLS[name].effect != "reads":
            raise InputError(
                f"This server is read-only. For {name}, the user must start it without --read-only.",
                code="read_only",
            )
        if name == FORGET.name:
            raise InputError(
                "This server may not erase memories without --allow-forget. " + run("forget", "ID") + ".",
                code="not_allowed",
            )
        raise InputError(
            f"This server does not offer {name}. The user can add it to the server's --tools.",
            code="not_allowed",
        )

    async def _in_turn(
        self,
        context: Context,
        params: types.InputResponseRequestParams,
        tool: Tool,
        job: Callable[[Caller], T],
    ) -> T:
        bound_to = _bound_user(context)

        async def prepare() -> Callable[[], T]:
            project = await self.roots.project(context, params) if tool.uses_project else ""
            greeting = context.session.client_params
            client = greeting.client_info.name.strip()[:256] if greeting else None
            return partial(job, Caller(bound_to, client or None, project))

        return await self._turns[bound_to].run(tool, prepare)

    def _briefing(self, caller: Caller) -> str:
        user = caller.bound_to or self._default_user
        with self._users.use(user, caller.project, caller.client) as ledger:
            reply = ledger.briefing()
        withheld = reply.get("withheldCount")
        parts = [
            reply.get("warning"),
            f"Memories left out because they failed verification: {withheld}. " + AUDIT if withheld else None,
            reply["briefing"] or "Nothing is remembered yet.",
        ]
        return _sendable("\n\n".join(filter(None, self.word(parts, self._users.paths(user)))))

    def _call(self, tool: Tool, keywords: dict[str, Any], notes: Result, caller: Caller) -> list[str]:
        user = self._user(caller, keywords.pop("user_id", None))
        if reply := self._about_users(tool, user, caller):
            return [to_json(reply | notes)]
        with self._users.use(user, caller.project, caller.client) as ledger:
            paths, bundle = self._users.paths(user), list[str]()
            if tool.name != "export":
                reply = getattr(ledger, tool.name)(**keywords)
            elif keywords.pop("to_file", False):
                keywords.pop("limit", None)  # It only keeps a reply small.
                reply = export_to_file(ledger, paths.folder, **keywords)
            else:
                # A member added to the bundle would break its signature, so the rest goes in a block of its own.
                *bundle, reply = export_inline(ledger, **keywords)
        return [*bundle, to_json(self.word(reply, paths) | notes)] if reply or notes else bundle

    def _user(self, caller: Caller, named: str | None) -> str:
        if not named:
            return caller.bound_to or self._default_user
        if caller.bound_to not in (None, named):
            raise InputError(
                f"This token is good only for the user {caller.bound_to!r}. Leave out userId, or use another token.",
                code="not_allowed",
            )
        user_folder(named)
        return named

    def _about_users(self, tool: Tool, user: str, caller: Caller) -> Result | None:
        match tool.name:
            case "listUsers":
                return self._users.list_users(only=caller.bound_to)
            case "getUserStats":
                return self._users.get_user_stats(user)
            case "isAttached":
                return self._users.is_attached(user)
            case "detachUser":
                return self._users.detach_user(user)
        return None


def _bound_user(context: Context) -> str | None:
    return context.request.state.user if context.request else None


def _result(texts: list[str]) -> Result:
    return {"content": [{"type": "text", "text": text} for text in texts], "resultType": "complete"}


def _sendable(sentence: str) -> str:
    return sentence.encode(errors="backslashreplace").decode()
