// Stamps, and the windows that they prove. Witnesses' cosignatures are checked here; RFC 3161 tokens are not.

const COSIGNING = "\x04";
const TOLERANCE_MS = 5 * 60_000;
const MAX_TOKEN_BYTES = 2 ** 16;
const YEAR_9999_MS = 253_370_764_800_000;

const keyId = async (name, typed) => (await sha256(new Uint8Array([...utf8(`${name}\n`), ...toBytes(typed)]))).slice(0, 4);

/** NAME+ID+KEY, as a cosigning key or as a plain one. */
async function parseWitnessKey(text) {
  must(!text.startsWith("memseal/"), "It is the key of a log, not of a witness");
  const [, name, id, encoded] = /^([^\s+\0-\x1f]+)\+([0-9a-f]{8})\+(.+)$/.exec(text) ?? [];
  const typed = encoded && fromBase64(encoded);
  must(typed?.length === 33 && [ED25519, COSIGNING].includes(typed[0]), "It is not an Ed25519 verifier key");
  must(toHex(await keyId(name, typed)) === id, "The key's id does not match the key");
  const material = await crypto.subtle.importKey("raw", toBytes(typed.slice(1)), "Ed25519", false, ["verify"]);
  return { name, id: await keyId(name, COSIGNING + typed.slice(1)), material };
}

/** A stamp's checkpoint, or null if the stamp is malformed. Nothing is verified. */
async function readStamp({ log, index, checkpoint: note, token = "" }) {
  const checkpoint = await attempt({ failures: [] }, "", () => peekCheckpoint(note, "It"));
  const fits = isText(token) && fromBase64(token)?.length <= MAX_TOKEN_BYTES;
  return fits && checkpoint?.origin === log && checkpoint.size <= index ? { index, ...checkpoint } : null;
}

/** The times, in milliseconds, at which these witnesses cosigned a checkpoint. */
async function findCosignedTimes(note, witnesses) {
  const { text, signatures } = splitNote(note, "It");
  const times = [];
  for (const key of witnesses) {
    const { bytes } = signatures.find(({ name, id }) => name === key.name && id === key.id) ?? {};
    if (bytes?.length !== 72) continue;
    const seconds = new DataView(bytes.buffer).getBigUint64(0);
    const good = await crypto.subtle.verify("Ed25519", key.material, bytes.slice(8), utf8(`cosignature/v1\ntime ${seconds}\n${text}`));
    if (good && seconds > 0 && Number(seconds) * 1000 < YEAR_9999_MS) times.push(Number(seconds) * 1000);
  }
  return times;
}

/** The stamps of one log that a given witness signed, and that are tied to the log's root. */
async function verifyStamps(report, log, records, witnesses, step) {
  const stamps = (await Promise.all(records.map(readStamp))).filter(Boolean);
  const roots = await findRoots(log, stamps.map(({ size }) => size), step);
  const good = [];
  for (const [done, { index, size, root, note }] of stamps.entries()) {
    const times = roots.has(size) ? await findCosignedTimes(note, witnesses) : [];
    if (times.length && roots.get(size) === root) {
      good.push({ index, size, earliest: Math.max(...times), latest: Math.min(...times) + 1000 });
    } else if (times.length) {
      report.failures.push({ where: `Record ${index} of ${log.name}`, text: "The log has forked: its history here is not the one that this stamp covers." });
    }
    await step("Checking stamps", done, stamps.length);
  }
  return good;
}

/** The window of each record. Both lists are in the log's order. */
function findWindows(records, stamps) {
  const windows = records.map(() => ({ notBefore: -Infinity, notAfter: Infinity }));
  let [next, bound] = [0, -Infinity];
  for (const [at, { index }] of records.entries()) {
    for (; stamps[next]?.index < index; next++) bound = Math.max(bound, stamps[next].earliest);
    windows[at].notBefore = bound;
  }
  const bySize = stamps.toSorted((a, b) => b.size - a.size);
  [next, bound] = [0, Infinity];
  for (let at = records.length - 1; at >= 0; at--) {
    for (; bySize[next]?.size > records[at].index; next++) bound = Math.min(bound, bySize[next].latest);
    windows[at].notAfter = bound;
  }
  return windows;
}

const claimedTime = ({ source, createdAt }) => (isObject(source) && isTime(source.at) ? source.at : createdAt);

function describeWindow({ notBefore, notAfter }) {
  const [first, last] = [notBefore, notAfter].map((time) => new Date(time).toJSON());
  if (last) return first ? `between ${first} and ${last}` : `by ${last}`;
  return first ? `after ${first}, and no later stamp covers it` : "at a time that no stamp shows";
}

/** 8. Each memory and receipt lies under a good stamp of its own log, and no date is false. */
async function checkDates(report, witnesses, step) {
  const all = [...report.memories, ...report.events];
  if (!report.logs.length) report.failures.push({ kind: "unstamped", where: "The file", text: "It has no stamps." });
  for (const log of report.logs) {
    const own = all.filter((record) => record.log === log.name).sort((a, b) => a.index - b.index);
    const stamps = await verifyStamps(report, log, own.filter(({ op }) => op === "stamp"), witnesses, step);
    const records = own.filter(({ op }) => op !== "stamp");
    const unstamped = [];
    report.goodStamps += stamps.length;
    for (const [at, window] of findWindows(records, stamps).entries()) {
      const record = records[at];
      const claimed = Date.parse(claimedTime(record));
      window.falseDate = claimed < window.notBefore - TOLERANCE_MS || claimed > window.notAfter + TOLERANCE_MS;
      report.windows.set(record, window);
      if (window.falseDate) {
        const text = `It says ${claimedTime(record)}, but was written ${describeWindow(window)}.`;
        report.failures.push({ kind: "date", where: nameRecord(record), text });
      }
      if (window.notAfter === Infinity && (record.op === "remember" || isReceipt(record))) unstamped.push(record);
      await step("Checking dates", at, records.length);
    }
    if (unstamped.length) {
      const more = unstamped.length > 1 ? `, or the ${unstamped.length - 1} later memories and receipts` : "";
      report.failures.push({ kind: "unstamped", where: nameRecord(unstamped[0]), text: `No stamp of a witness that you gave covers it${more}.` });
    }
  }
}
