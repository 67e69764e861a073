// memseal's plugin for OpenCode. `memseal setup` writes this file, replaces it and removes it.
// It sends each event to `memseal-hook` in Claude Code's format, and adds the answer to the model's context.
// With any plugin, OpenCode asks npm for a library at start-up. Offline that takes 70 s, unless npm_config_offline=true.
import { execFile, spawnSync } from "node:child_process"

const COMMANDS = []
const LIMITS = { timeout: 20_000, windowsHide: true }
const WATCHED = new Set(["bash", "edit", "write", "apply_patch"])

export const Memseal = async ({ directory }) => {
  const sessions = new Map()
  const find = (id) => sessions.get(id) ?? sessions.set(id, { source: "startup", pending: new Map() }).get(id)
  const encode = (id, name, members) => {
    const { parent } = find(id)
    const context = parent ? { session_id: parent, agent_id: id } : { session_id: id }
    return JSON.stringify({ ...context, cwd: directory, hook_event_name: name, ...members })
  }

  // Any failure is an empty answer, so that the turn goes on.
  const runHook = ([program, ...args], input) =>
    new Promise((resolve) => {
      const child = execFile(program, args, LIMITS, (_, output) => resolve(output))
      child.stdin.on("error", () => {}).end(input)
    })
      .then((output) => JSON.parse(output).hookSpecificOutput ?? {})
      .catch(() => ({}))

  const ask = async (...event) => {
    const answers = await Promise.all(COMMANDS.map((command) => runHook(command, encode(...event))))
    const join = (member) => answers.map((answer) => answer[member]).filter(Boolean).join("\n\n")
    return { context: join("additionalContext"), refusal: join("permissionDecisionReason") }
  }

  const brief = (id) => (find(id).briefing ??= ask(id, "SessionStart", { source: find(id).source }))

  return {
    "experimental.chat.system.transform": async ({ sessionID }, output) => {
      const { context } = sessionID ? await brief(sessionID) : {}
      if (context) output.system.push(context)
    },

    "chat.message": async ({ sessionID }, output) => {
      const typed = output.parts.filter((part) => part.type === "text" && !part.synthetic)
      if (!typed.length) return
      await brief(sessionID) // first, so that what it shows is not shown again
      const { context } = await ask(sessionID, "UserPromptSubmit", { prompt: typed.map((part) => part.text).join("\n") })
      // Parts are ordered by id.
      if (context) output.parts.push({ ...typed.at(-1), id: `${typed.at(-1).id}m`, text: context, synthetic: true })
    },

    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      if (!WATCHED.has(tool)) return
      const { context, refusal } = await ask(sessionID, "PreToolUse", { tool_name: tool, tool_input: args })
      if (refusal) throw new Error(refusal)
      if (context) find(sessionID).pending.set(callID, context)
    },

    "tool.execute.after": async ({ tool, sessionID, callID, args }, output) => {
      const { pending } = find(sessionID)
      const texts = [pending.get(callID)]
      pending.delete(callID)
      if (tool === "read") texts.push((await ask(sessionID, "PostToolUse", { tool_name: tool, tool_input: args })).context)
      if (tool === "bash" && output.metadata?.exit) {
        const failure = { tool_name: tool, tool_input: args, error: output.output }
        texts.push((await ask(sessionID, "PostToolUseFailure", failure)).context)
      }
      for (const text of texts.filter(Boolean)) output.output += `\n\n${text}`
    },

    "experimental.text.complete": async ({ sessionID }, { text }) => {
      find(sessionID).answer = text
    },

    event: async ({ event: { type, properties } }) => {
      if (type === "session.created") find(properties.info.id).parent = properties.info.parentID
      if (type === "session.deleted") sessions.delete(properties.info.id)
      if (type === "session.compacted") Object.assign(find(properties.sessionID), { source: "compact", briefing: null })
      const session = type === "session.idle" && find(properties.sessionID)
      if (!session?.answer || session.parent) return
      const input = encode(properties.sessionID, "Stop", { last_assistant_message: session.answer })
      session.answer = ""
      // `opencode run` exits without waiting for this handler, so the call must not yield.
      for (const [program, ...args] of COMMANDS) {
        if (args.includes("--capture")) spawnSync(program, args, { ...LIMITS, input })
      }
    },
  }
}
