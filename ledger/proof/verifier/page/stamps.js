// Stamps, and the windows that they prove. Witnesses' cosignatures are checked here; RFC 3161 tokens are not.

const COSIGNING = "\x04";
const ML_DSA = "\x06";
const KEY_BYTES = { [ED25519]: 32, [COSIGNING]: 32, [ML_DSA]: 1312 };
const MAX_NAME_BYTES = 255;
const TOLERANCE_MS = 5 * 60_000;
const MAX_TOKEN_BYTES = 2 ** 16;
const YEAR_9999_MS = 253_370_764_800_000;

/** A key that was copied correctly, but whose signatures cannot be checked here. */
class UnsupportedError extends InputError {}

const keyId = async (name, typed) => (await sha256(new Uint8Array([...utf8(`${name}\n`), ...toBytes(typed)]))).slice(0, 4);

/** NAME+ID+KEY: an ML-DSA-44 key, or an Ed25519 one in its cosigning or its plain form. */
async function parseWitnessKey(text) {
  must(!text.startsWith("memseal/"), "It is the key of a log, not of a witness");
  const [, name, id, encoded] = /^([^\s+\0-\x1f]+)\+([0-9a-f]{8})\+(.+)$/.exec(text) ?? [];
  const typed = encoded && fromBase64(encoded);
  must(typed, "It is not of the form NAME+ID+BASE64");
  must(toHex(await keyId(name, typed)) === id, "The key's id does not match the key");
  const [type, raw] = [typed[0], toBytes(typed.slice(1))];
  if (!(type in KEY_BYTES)) throw new UnsupportedError("The witness's key is of a type that is not supported. Ask for an Ed25519 or ML-DSA-44 key.");
  must(raw.length === KEY_BYTES[type], "It has the wrong length for its type");
  if (type !== ML_DSA) {
    const material = await crypto.subtle.importKey("raw", raw, "Ed25519", false, ["verify"]);
    return { name, id: await keyId(name, COSIGNING + typed.slice(1)), material };
  }
  must(utf8(name).length <= MAX_NAME_BYTES, "Its name is too long");
  try {
    return { name, id: fromHex(id), material: await crypto.subtle.importKey("raw-public", raw, "ML-DSA-44", false, ["verify"]) };
  } catch {
    throw new UnsupportedError("The witness's key is an ML-DSA-44 key, which is not supported by this browser. That says nothing against the file. Check its dates with memseal-verify --witness, or clear the witness's key to check all but the dates.");
  }
}

/** What a witness signs for a checkpoint at this time, or null if its algorithm cannot express the checkpoint. */
async function buildCosignedMessage(key, seconds, note) {
  if (key.material.algorithm.name === "Ed25519") return utf8(`cosignature/v1\ntime ${seconds}\n${splitNote(note, "It").text}`);
  const checkpoint = await peekCheckpoint(note, "It");
  const [name, origin] = [utf8(key.name), utf8(checkpoint.origin)];
  if (origin.length > MAX_NAME_BYTES) return null;
  const uint64 = (number) => toBytes(fromHex(number.toString(16).padStart(16, "0")));
  const signer = [name.length, ...name, ...uint64(seconds)];
  const subtree = [origin.length, ...origin, ...uint64(0), ...uint64(checkpoint.size), ...toBytes(checkpoint.root)];
  return new Uint8Array([...utf8("subtree/v1\n\0"), ...signer, ...subtree]);
}

/** A stamp's checkpoint, or null if the stamp is malformed. Nothing is verified. */
async function readStamp({ log, index, checkpoint: note, token = "" }) {
  const checkpoint = await attempt({ failures: [] }, "", () => peekCheckpoint(note, "It"));
  const fits = isText(token) && fromBase64(token)?.length <= MAX_TOKEN_BYTES;
  return fits && checkpoint && (checkpoint.origin !== log || checkpoint.size <= index) ? { log, index, ...checkpoint } : null;
}

/** The time, in milliseconds, at which each of these witnesses cosigned a checkpoint. */
async function findCosignedTimes(note, witnesses) {
  const { signatures } = splitNote(note, "It");
  const times = new Map();
  for (const key of witnesses) {
    const { bytes } = signatures.find(({ name, id }) => name === key.name && id === key.id) ?? {};
    if (!bytes || bytes.length <= 8) continue;
    const seconds = new DataView(bytes.buffer).getBigUint64(0);
    const message = await buildCosignedMessage(key, seconds, note);
    const good = message && (await crypto.subtle.verify(key.material.algorithm, key.material, bytes.slice(8), message));
    if (good && seconds > 0 && Number(seconds) * 1000 < YEAR_9999_MS) times.set(key, Number(seconds) * 1000);
  }
  return times;
}

/** The stamps that a given witness signed. Whatever its checkpoint, each precedes the records after it. */
async function findSignedStamps(events, witnesses, step) {
  const stamps = (await Promise.all(events.filter(({ op }) => op === "stamp").map(readStamp))).filter(Boolean);
  const signed = [];
  for (const [done, stamp] of stamps.entries()) {
    const times = await findCosignedTimes(stamp.note, witnesses);
    const [earliest, latest] = [Math.max(...times.values()), Math.min(...times.values()) + 1000];
    if (times.size) signed.push({ ...stamp, earliest, latest, signers: [...times.keys()] });
    await step("Checking stamps", done, stamps.length);
  }
  return signed;
}

/** Those that are tied to this log's root, in whichever log they are held. */
async function findCover(report, log, signed, step) {
  const stamps = signed.filter(({ origin }) => origin === log.name);
  const roots = await findRoots(log, stamps.map(({ size }) => size).filter((size) => size <= log.head.size), step);
  // Only the log's own stamps show a fork: anyone can have a made-up checkpoint stamped.
  for (const { index } of stamps.filter((stamp) => stamp.log === log.name && (roots.get(stamp.size) ?? stamp.root) !== stamp.root)) {
    report.failures.push({ where: `Record ${index} of ${log.name}`, text: "The log has forked: its history here is not the one that this stamp covers." });
  }
  return stamps.filter(({ size, root }) => roots.get(size) === root);
}

/** The window of each record, from the log's signed `stamps` and its `cover`. Records and stamps are in the log's order. */
function findWindows(records, stamps, cover) {
  const windows = records.map(() => ({ notBefore: -Infinity, notAfter: Infinity }));
  let [next, bound] = [0, -Infinity];
  for (const [at, { index }] of records.entries()) {
    for (; stamps[next]?.index < index; next++) bound = Math.max(bound, stamps[next].earliest);
    windows[at].notBefore = bound;
  }
  const bySize = cover.toSorted((a, b) => b.size - a.size);
  [next, bound] = [0, Infinity];
  for (let at = records.length - 1; at >= 0; at--) {
    for (; bySize[next]?.size > records[at].index; next++) bound = Math.min(bound, bySize[next].latest);
    windows[at].notAfter = bound;
  }
  return windows;
}

const claimedTime = ({ op, source, createdAt }) => (op === "remember" && source ? source.at : createdAt);

/** When a record was appended must lie in its window. Its other dates may precede the window, but none can follow it. */
function findFalseDate(record, { notBefore, notAfter }) {
  if (Date.parse(claimedTime(record)) < notBefore - TOLERANCE_MS) return claimedTime(record);
  const isImported = record.op === "remember" && record.via === "import";
  const latest = [claimedTime(record), !isImported && record.createdAt, isReceipt(record) && record.shownAt].filter(Boolean).sort().at(-1);
  return Date.parse(latest) > notAfter + TOLERANCE_MS ? latest : null;
}

function describeWindow({ notBefore, notAfter }) {
  const [first, last] = [notBefore, notAfter].map((time) => new Date(time).toJSON());
  if (last) return first ? `between ${first} and ${last}` : `by ${last}`;
  return first ? `after ${first}, and no later stamp covers it` : "at a time that no stamp shows";
}

/** 8. Each memory and receipt lies under a good stamp of its log's checkpoint, and no date is false. */
async function checkDates(report, witnesses, step) {
  const all = [...report.memories, ...report.events];
  if (!report.logs.length) report.failures.push({ kind: "unstamped", where: "The file", text: "It has no stamps." });
  const signed = await findSignedStamps(report.events, witnesses, step);
  report.byWitness = new Map(witnesses.map((key) => [key, 0]));
  for (const log of report.logs) {
    const records = all.filter((record) => record.log === log.name && record.op !== "stamp").sort((a, b) => a.index - b.index);
    const cover = await findCover(report, log, signed, step);
    const unstamped = [];
    report.goodStamps += cover.length;
    for (const key of cover.flatMap(({ signers }) => signers)) report.byWitness.set(key, report.byWitness.get(key) + 1);
    for (const [at, window] of findWindows(records, signed.filter((stamp) => stamp.log === log.name), cover).entries()) {
      const record = records[at];
      window.falseDate = findFalseDate(record, window);
      if (window.notBefore === -Infinity) report.noLowerBound++;
      report.windows.set(record, window);
      if (window.falseDate) {
        const text = `It says ${window.falseDate}, but was written ${describeWindow(window)}.`;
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
