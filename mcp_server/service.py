"""Joins the protocol to the library: a call becomes one method of the caller's `Ledger`, and its reply JSON."""

import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult

from ledger.api import Caller, Ledger, Spaces, ledger_for
from ledger.errors import AUDIT, InputError, MemsealError, run, sentences
from ledger.memory.author import Author
from ledger.memory.receipts import UNSAVED, ReceiptDraft
from ledger.memory.shown import find_in_bundle
from ledger.system.git import Workplace
from ledger.system.hints import describe_error, for_agent
from ledger.system.locks import waiting_at_most
from ledger.system.logs import log
from ledger.system.paths import StorePaths, user_folder
from mcp_server import agent
from mcp_server.arguments import ArgumentReader
from mcp_server.export_tool import run_export
from mcp_server.jsonrpc import build_failure, build_result, escape_surrogates, to_json
from mcp_server.ledgers import REPLY_CHARS, OpenStores
from mcp_server.opening import HANDSHAKE_VERSIONS, Opening, fits
from mcp_server.options import Options
from mcp_server.roots import Context, Params, Roots
from mcp_server.scheduler import Scheduler
from mcp_server.sessions import Sessions
from mcp_server.tools import BRIEFING, FORGET, TOOLS, USER, Tool, tools_for_commands

T = TypeVar("T")
Model = TypeVar("Model", bound=types.Result)
Result = dict[str, Any]

MAX_IGNORED = 20
RESOURCE_NOT_FOUND = -32002  # up to MCP 2025-11-25
_USUAL_CALL = {"name": str, "arguments": dict, "_meta": {"progressToken": int, "*": object}}
_USER_READER = ArgumentReader("", (USER,))


@dataclass(frozen=True)
class _Client:
    # The only user that it may reach: its token's, or the server's. None with --multi-user and no token.
    bound_to: str | None
    author: Author
    workplace: Workplace


def build_server(
    options: Options, opening: Opening, stores: OpenStores, default_user: str, ending: threading.Event
) -> Server[Any]:
    """`ending` is set once the input has ended, or a signal has come."""

    def lister(method: str, result: type[Model]) -> Callable[..., Awaitable[Model]]:
        async def list_items(*_: object) -> Model:
            return result.model_validate(opening.lists[method])

        return list_items

    service = _Service(options, stores, default_user, ending)
    server: Server[Any] = Server(
        opening.info["name"],
        version=opening.info["version"],
        instructions=opening.instructions,
        # No argument is mirrored in a header, so the package need not list the tools to check each call.
        get_tool_input_schema=lambda _: None,
        on_list_tools=lister("tools/list", types.ListToolsResult),
        on_list_resources=lister("resources/list", types.ListResourcesResult),
        on_list_resource_templates=lister("resources/templates/list", types.ListResourceTemplatesResult),
        on_read_resource=service.read_resource,
    )
    server.add_request_handler("tools/call", types.CallToolRequestParams, service.call_tool)
    server.add_notification_handler(
        "notifications/roots/list_changed", types.NotificationParams, service.roots.invalidate
    )
    server.middleware[:] = [service.shorten_call]  # in place of OpenTelemetry, which the package adds
    return server


class _Service:
    def __init__(
        self, options: Options, stores: OpenStores, default_user: str, ending: threading.Event
    ) -> None:
        self.roots = Roots(is_shared=bool(options.http))
        self._sessions = Sessions()
        self._options = options
        self._stores = stores
        self._default_user = default_user
        self._ending = ending
        self._tool_for = tools_for_commands(options.tools)
        self._schedulers = defaultdict[str | None, Scheduler](partial(Scheduler, may_block=not options.http))

    async def read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult | types.InputRequiredResult:
        if params.uri != BRIEFING["uri"] or "briefing" not in self._options.tools:
            text = "There is no such resource. Call `resources/list` to see them."
            code = (
                RESOURCE_NOT_FOUND if context.protocol_version in HANDSHAKE_VERSIONS else types.INVALID_PARAMS
            )
            raise MCPError(code, text, {"uri": params.uri})
        if request := self.roots.request(context, params):
            return request
        try:
            text = await self._schedule(context, params, TOOLS["briefing"], self._read_briefing)
        except MemsealError as error:
            raise MCPError(types.INTERNAL_ERROR, self._describe(error, context, {})["error"]) from error
        contents = types.TextResourceContents(uri=BRIEFING["uri"], mime_type=BRIEFING["mimeType"], text=text)
        return types.ReadResourceResult(contents=[contents])

    async def shorten_call(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """Spare a usual call the package's second check of the request, and its check and copy of our result."""
        given = ctx.params or {}
        is_open = ctx.protocol_version in HANDSHAKE_VERSIONS and ctx.session.client_params
        if not (is_open and ctx.method == "tools/call" and fits(given, _USUAL_CALL) and "name" in given):
            return await call_next(ctx)
        result = await self.call_tool(ctx, types.CallToolRequestParams.model_validate(given))
        if isinstance(result, dict):
            del result["resultType"]  # These versions have no such member.
        return result

    async def call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> Result | types.InputRequiredResult:
        started, arguments = time.monotonic(), params.arguments or {}
        if (name := params.name) not in TOOLS:
            text = f"Unknown tool {name[:100]!r}. The tools are: {', '.join(self._options.tools)}."
            raise MCPError(types.INVALID_PARAMS, text, {"code": "invalid_input"})
        try:
            tool = self._find_tool(params.name)
            keywords, ignored = tool.reader.read(arguments)
            if tool.needs_project and (request := self.roots.request(context, params)):
                return request
            extra = {"ignored": [each[:100] for each in ignored[:MAX_IGNORED]]} if ignored else {}
            if keywords.get("as_of"):  # The first look at a moment builds an index.
                tool = replace(tool, slow=True)
            job = partial(self._call, tool, keywords, extra)
            return build_result(*await self._schedule(context, params, tool, job, keywords.get("user_id")))
        except MemsealError as error:
            log.debug("%s failed (%s)", name, error.code, exc_info=True)
            failure = error
        except Exception as error:
            log.exception("%s failed", name)
            cause = f"{name} failed with an internal error ({type(error).__name__}). "
            failure = MemsealError(cause + "To check the store, " + AUDIT, code="internal")
        finally:
            log.debug("%s took %.1f ms", name, (time.monotonic() - started) * 1000)
        return build_failure(self._describe(failure, context, arguments))

    def render(self, reply: T, paths: StorePaths | None) -> T:
        return for_agent(reply, paths, self._tool_for)

    def _describe(self, error: MemsealError, context: Context, arguments: Result) -> Result:
        paths = None
        with suppress(InputError):  # The user name may be what failed.
            user = self._find_only_user(context) or _USER_READER.read(arguments)[0].get("user_id")
            paths = self._stores.paths(user or self._default_user)
        reply = describe_error(error, escape_surrogates(self.render(error.message, paths)), paths)
        if error.command:
            reply["command"] = list(map(escape_surrogates, reply["command"]))
        return reply

    def _find_tool(self, name: str) -> Tool:
        if tool := self._options.answering.get(name):
            return tool
        if self._options.read_only and TOOLS[name].effect != "reads":
            text = f"This server is read-only. For {name}, the user must start it without --read-only."
            raise InputError(text, code="read_only")
        text = f"This server does not offer {name}. The user can add it to the server's --tools."
        if name == FORGET.name:
            text = "This server may not erase memories without --allow-forget. " + run("forget", "ID") + "."
        raise InputError(text, code="not_allowed")

    async def _schedule(
        self,
        context: Context,
        params: Params,
        tool: Tool,
        job: Callable[[_Client], T],
        named: str | None = None,
    ) -> T:
        bound_to = self._find_only_user(context)

        async def prepare() -> Callable[[], T]:
            here = await self.roots.find_workplace(context, params) if tool.needs_project else Workplace()
            hello = context.session.client_params
            client = hello.client_info.name.strip()[:256] if hello else None
            author = Author("agent", self._sessions.find(context), client or None, self._options.secrets)
            return partial(job, _Client(bound_to, author, here))

        def is_gone() -> bool:
            return self._ending.is_set() or bool(context.request and context.request.state.is_closed)

        user = bound_to or named or self._default_user
        return await self._schedulers[bound_to].run(tool, user, is_gone, prepare)

    def _read_briefing(self, caller: _Client) -> str:
        receipt = ReceiptDraft("resource:briefing", caller.author)
        with self._stores.use(caller.bound_to or self._default_user) as spaces:
            ledger = self._open_ledger(spaces, caller, receipt)
            if ledger.is_off():
                return "Memory is off here, as the user chose."
            reply = ledger.briefing()
            parts = [reply.get("warning")]
            if withheld := reply.get("withheldCount"):
                parts.append(f"Memories left out because they failed verification: {withheld}. " + AUDIT)
            parts += [reply.get("note"), reply["briefing"] or "Nothing is remembered yet."]
            if receipt.shown and not spaces.read_only:
                parts.append(f"(nonce {receipt.nonce})")
            text = escape_surrogates("\n\n".join(filter(None, self.render(parts, spaces.paths))))
            if not spaces.issue(receipt, text, strict=self._options.strict_receipts):
                text = f"{UNSAVED}\n\n{text}"
                spaces.issue_later(receipt, text)
        return text

    def _call(self, tool: Tool, keywords: dict[str, Any], extra: Result, caller: _Client) -> list[str]:
        keywords = dict(keywords)  # The scheduler may run this again.
        user = self._choose_user(caller, keywords.pop("user_id", None))
        if reply := self._call_user_tool(tool, user, caller):
            return [to_json(reply | extra)]
        receipt = ReceiptDraft(tool.name, caller.author)
        with self._stores.use(user) as spaces:
            ledger, bundle = self._open_ledger(spaces, caller, receipt), list[str]()
            ledger.require_on(keywords.get("project"))
            if tool.name == "export":
                # A member added to the bundle would break its signature, so the rest goes in a block of its own.
                bundle, reply = run_export(ledger, spaces.paths.folder, **keywords)
                for text in bundle:
                    receipt.show(find_in_bundle(text))
            elif self._options.profile == "agent":
                reply = getattr(ledger, tool.name)(**agent.DEFAULTS.get(tool.name, {}) | keywords)
                has_teams = bool(spaces.log.settings.get("teams"))
                reply = agent.shorten(tool.name, reply, caller.workplace, has_teams=has_teams)
            else:
                reply = getattr(ledger, tool.name)(**keywords)
            reply = self.render(reply, spaces.paths) | extra
            # A bundle's records have nonces of their own.
            if receipt.shown and not bundle and not spaces.read_only:
                reply["nonce"] = receipt.nonce
            return self._issue(spaces, tool, receipt, bundle, reply)

    def _issue(
        self, spaces: Spaces, tool: Tool, receipt: ReceiptDraft, bundle: list[str], reply: Result
    ) -> list[str]:
        """Record a reply, and return its blocks of text."""
        texts = [*bundle, to_json(reply)] if reply else bundle
        issue = partial(spaces.issue, receipt, texts[0], strict=self._options.strict_receipts)
        if tool.effect == "reads":
            is_saved = issue()
        else:
            try:  # The write has committed by now, so it must neither fail nor run again.
                with waiting_at_most(2):
                    is_saved = issue()
            except MemsealError:
                return [to_json(agent.drop_similar(reply))]
        if not is_saved:
            texts = [*bundle, to_json(reply | {"warning": sentences(reply.get("warning"), UNSAVED)})]
            spaces.issue_later(receipt, texts[0])
        return texts

    def _open_ledger(self, spaces: Spaces, caller: _Client, receipt: ReceiptDraft) -> Ledger:
        is_confined = self._options.profile == "agent"
        return ledger_for(
            spaces, Caller(caller.author, "agent", caller.workplace, is_confined, REPLY_CHARS, receipt)
        )

    def _find_only_user(self, context: Context) -> str | None:
        by_token = context.request.state.user if context.request else None
        return by_token or (None if self._options.multi_user else self._default_user)

    def _choose_user(self, caller: _Client, named: str | None) -> str:
        if not named:
            return caller.bound_to or self._default_user
        if caller.bound_to not in (None, named):
            step = "start it with --multi-user"
            if self._options.http and self._options.http.needs_token:
                step = "use that user's token"
            text = f"This connection is only for the user {caller.bound_to!r}. Leave out userId."
            raise InputError(f"{text} For another user, a person must {step}.", code="not_allowed")
        user_folder(named)
        return named

    def _call_user_tool(self, tool: Tool, user: str, caller: _Client) -> Result | None:
        match tool.name:
            case "listUsers":
                return self._stores.list_users(only=caller.bound_to)
            case "getUserStats":
                return self._stores.get_user_stats(user)
            case "isAttached":
                return self._stores.is_attached(user)
            case "detachUser":
                return self._stores.detach_user(user)
        return None
