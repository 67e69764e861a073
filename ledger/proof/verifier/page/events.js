// What a file's events say about its memories: who was shown them, and which were replaced.

const matches = (pattern, value) => isText(value) && pattern.test(value);
const RECEIPT_NAME = /^[\w.:/@ -]{1,64}$/;
const SESSION = /^[\w.:-]{1,64}$/;

function isReceipt({ op, tool, session, shownAt, shown, replySha256 }) {
  const named = matches(RECEIPT_NAME, tool) && matches(SESSION, session);
  return op === "access" && named && isTime(shownAt) && isHexHash(replySha256) && Array.isArray(shown) && shown.every(isReference);
}

/** 9. A receipt has the hash of the kept reply. Saving the reply may have added one final newline. */
async function checkReply(report, reply) {
  const digests = await Promise.all([reply, reply.replace(/\n$/, ""), reply.replace(/\r\n$/, "")].map(hexDigest));
  const receipts = report.events.filter(isReceipt);
  report.matched = receipts.filter(({ replySha256 }) => digests.includes(replySha256));
  if (report.matched.length) return;
  const text = `None of this file's ${receipts.length} receipts is for exactly that text, line ends included.`;
  report.failures.push({ kind: "reply", where: "The reply", text });
}

/** Returns functions that look up what a verified file holds of a reference, and a memory's state. */
function indexRecords({ logs, memories, events, erased }) {
  const byName = new Map(logs.map((log) => [log.name, log]));
  let byPosition;
  const findMemory = (ref) => {
    if (byName.get(ref.log)?.leaves.get(ref.index) !== fromHex(ref.leafHash)) return null;
    byPosition ??= new Map(memories.map((memory) => [positionOf(memory), memory]));
    return byPosition.get(positionOf(ref)) ?? null;
  };
  const [forgets, replacements] = [new Map(), new Map()];
  for (const event of events.filter(({ clock }) => isCount(clock)).sort((a, b) => a.clock - b.clock)) {
    const { op, target, from, to } = event;
    if (forgetTarget(event)) forgets.set(`${positionOf(target)} ${target.leafHash}`, event);
    if (op === "reinforce" && isReference(target)) replacements.delete(findMemory(target));
    if (op === "relate" && event.relation === "supersedes" && isReference(from) && isReference(to)) {
      if (replacements.get(findMemory(from))?.leafHash === to.leafHash) replacements.delete(findMemory(from));
      if (findMemory(to)) replacements.set(findMemory(to), from);
    }
  }
  const findForget = (ref) => forgets.get(`${positionOf(ref)} ${ref.leafHash}`);
  const absent = new Set(erased.map(positionOf));
  return {
    findMemory,
    findForget,
    /** What the file has of a memory that a receipt names. */
    findFate(ref) {
      const log = byName.get(ref.log);
      const leaf = log?.leaves.get(ref.index);
      if (findMemory(ref)) return "present";
      if (leaf && (leaf !== fromHex(ref.leafHash) || !absent.has(positionOf(ref)))) return "contradicted";
      if (findForget(ref)) return "erased";
      return ref.index < log?.head.size ? "omitted" : "elsewhere";
    },
    /** The exporter's word decides, where it is given: decay, and events outside a selection, are not in the file. */
    findState(memory) {
      const { inactive } = byName.get(memory.log) ?? {};
      const newer = replacements.get(memory);
      const replaced = inactive ? inactive.superseded.has(memory.index) : Boolean(newer);
      return { replaced, newer: newer && findMemory(newer), archived: Boolean(inactive?.archived.has(memory.index)) };
    },
  };
}
