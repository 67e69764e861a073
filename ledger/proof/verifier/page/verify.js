// From a file, keys and earlier checkpoints to a verdict: the exit status that memseal-verify would return.

const FORMAT = "verifiable-memory-bundle";
const PROOF_HEADER = "c2sp.org/tlog-proof@v1";
// What a Windows code page leaves of the dash that starts a signature line.
const MANGLED_DASH = /^[^ A-Za-z0-9]{1,9} ?(?=[A-Za-z0-9][^ ]* [^ ]+$)/u;

/** Not by a regular expression, which takes quadratic time over a long run of spaces. */
function strip(text, characters) {
  let [start, end] = [0, text.length];
  while (start < end && characters.includes(text[start])) start++;
  while (start < end && characters.includes(text[end - 1])) end--;
  return text.slice(start, end);
}

const unquote = (text) => strip(text, " \t\r\n\u00a0\ufeff\"'`‘’“”");
const isProof = (text) => unquote(text).startsWith(PROOF_HEADER);

/** A checkpoint or a proof as it was written, from what a person pasted. */
function tidy(pasted) {
  let text = unquote(pasted);
  if (!text.includes("\n")) text = text.replaceAll("\r", "\n");
  try {
    if (!text.includes("\n")) text = unquote(JSON.parse(`"${text}"`));
  } catch {
    // It was not copied out of JSON, and will be refused as it stands.
  }
  return `${text.split("\n").map((line) => strip(line, " \t\r").replace(MANGLED_DASH, "— ")).join("\n")}\n`;
}

/** Reads a key or checkpoint from the user. A problem in it says nothing about the file. */
async function readInput(what, advice, read) {
  try {
    return await read();
  } catch (error) {
    if (error instanceof UnsupportedError || !(error instanceof RuleError || error instanceof InputError)) throw error;
    throw new InputError(`${what} cannot be used. ${error.message.split(". ")[0]}. ${advice}`);
  }
}

async function checkBrowser() {
  try {
    await crypto.subtle.generateKey("Ed25519", false, ["sign", "verify"]);
  } catch {
    throw new InputError("This browser cannot verify Ed25519 signatures here. Open the page from disk in a current browser, or use memseal-verify.");
  }
}

/** The checkpoints in an earlier file, and its memories if it is a bundle. Nothing is verified. */
async function readEarlier(blob, step) {
  const text = await readText(blob, step);
  if (isProof(text)) return { checkpoints: [await peekCheckpoint(splitProof(tidy(text)).note, "Its checkpoint")] };
  if (!text.trimStart().startsWith("{")) return { checkpoints: [await peekCheckpoint(tidy(text), "It")] };
  const { format, version, logs, entries } = (await readJson(text, step)).document;
  must(format === FORMAT && version === "1", "It is not a version 1 bundle");
  must(Array.isArray(logs) && logs.length > 0, "It has no checkpoint");
  const memories = Array.isArray(entries) ? entries.filter((entry) => isOrigin(entry?.log) && isCount(entry.index)) : [];
  return {
    checkpoints: await Promise.all(logs.map((log) => peekCheckpoint(log?.checkpoint, "A checkpoint in it"))),
    memories: memories.map(({ id, log, index }) => ({ id, log, index })),
  };
}

function splitProof(text) {
  const [, header, extra = "", index, hashes, note] = /^(.*)\n(?:extra (.*)\n)?index (0|[1-9][0-9]*)\n((?:.+\n)*)\n([^]*)$/.exec(text) ?? [];
  const binary = fromBase64(extra);
  must(header === PROOF_HEADER && binary !== null, "It is not a record, an index, hashes and a checkpoint");
  return { bytes: toBytes(binary), index: Number(index), proof: hashList(hashes.split("\n").slice(0, -1), "It"), note };
}

/** A C2SP tlog-proof whose extra line is the record. */
async function checkProof(report, text, keys) {
  Object.assign(report, { kind: "A proof of one record", isProof: true });
  if (!keys.length) throw new InputError("A proof does not carry its signer's key. Paste the sender's key above.");
  if (longerThan(text, MAX_LENGTH)) throw tooLarge("The proof has more than 16 MiB");
  const lines = tidy(text);
  if (!lines.startsWith(`${PROOF_HEADER}\n`)) throw new InputError("The proof's first line is not one that this page knows. Ask the sender for a fresh one.");
  await attempt(report, "The proof", async () => {
    const { bytes, index, proof, note } = splitProof(lines);
    const { origin } = await peekCheckpoint(note, "Its checkpoint");
    const key = keys.find(({ name }) => name === origin);
    report.isOtherKey = !key;
    must(key, "It is signed by another key than the one you gave");
    const head = await openCheckpoint(note, key, "Its checkpoint");
    const leaf = await leafHash(bytes);
    must(await provesInclusion(leaf, index, proof, head), "Its record is not what was signed");
    const record = await parseRecord(bytes);
    await checkRecord(record, bytes);
    must(record.log === key.name && record.index === index, "Its record names another position than the proof does");
    report.logs.push({ name: key.name, key, head, proven: [head], leaves: new Map([[index, leaf]]) });
    report.signer = key.text;
    report[record.op === "remember" ? "memories" : "events"].push(record);
  });
}

async function parseRecord(bytes) {
  let text, parsed;
  try {
    parsed = await readJson((text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes)));
  } catch {
    throw new RuleError("Its record is not JSON");
  }
  const { document: record, nonCanonical } = parsed;
  must(isObject(record) && !nonCanonical.length && canonical(record) === text, "Its record is not in canonical form");
  return record;
}

/** verifiable-memory-mcp's bundle: a hash chain with no signature. */
async function checkLegacyBundle(report, bundle, step) {
  const { entries, exportedAt } = bundle;
  report.kind = "A bundle, version 0.1";
  await attempt(report, "The bundle", () => {
    must(Array.isArray(entries), "Its entries is not a list");
    const signed = ["key", "logs", "events", "erased", "manifest"].some((name) => name in bundle);
    must(!signed, "It claims to be version 0.1, but has the members of a signed bundle");
  });
  if (report.failures.length) return;
  for (const [at, entry] of entries.entries()) {
    await attempt(report, `entries[${at}]`, async () => {
      must(isObject(entry), "It is not a memory");
      await checkChainHashes(entry);
      must(at === 0 || entry.prevHash === entries[at - 1]?.entryHash, "It does not link to the entry before it");
    });
    await step("Checking records", at, entries.length);
  }
  Object.assign(report, { memories: entries, exportedAt: isText(exportedAt) && exportedAt });
}

async function checkFile(report, text, keys, step) {
  if (isProof(text)) return checkProof(report, text, keys);
  const { document: bundle, duplicates, nonCanonical } = await readJson(text, step);
  if (bundle?.format !== FORMAT) {
    throw new InputError("The file is not a memory bundle. Pick one that memseal export wrote.");
  }
  if (bundle.version !== "1" && bundle.version !== "0.1") {
    throw new InputError("The bundle's version is not one that this page knows. Ask the sender for a newer verifier page.");
  }
  report.failures = bundle.version === "1" ? [...duplicates, ...nonCanonical] : duplicates;
  if (report.failures.length) return;
  await (bundle.version === "1" ? checkBundle : checkLegacyBundle)(report, bundle, step);
  if (keys.length && !report.failures.length && !keys.some(({ text }) => text === report.signer)) {
    const text = report.signer ? `It is signed by ${report.signer}, not by the key you gave.` : "It is unsigned, so no key vouches for it.";
    report.failures.push({ where: "The bundle", text });
    report.isOtherKey = Boolean(report.signer);
  }
}

/** 10. Each way in which the file may leave records out. */
function listOmissions({ logs, signer, isProof }) {
  if (isProof) return [{ where: "The proof", text: "It proves one record, and nothing about the rest." }];
  if (!signer) return [{ where: "The bundle", text: "Nothing in a version 0.1 bundle shows that it is whole." }];
  const partial = logs.filter(({ from }) => from !== 0);
  const found = partial.map(({ name, from }) => ({ where: name, text: from ? `It starts at record ${from}.` : "It is only a selection." }));
  if (!logs.some(({ key }) => key.text === signer)) found.unshift({ where: "The bundle", text: "The exporter's own log is left out." });
  return found;
}

const keyLines = (pasted) => pasted.split(/[\r\n]/).map(unquote).filter((line) => line && !line.startsWith("#"));

/** Whether the file is what its exporter signed, though it may not show all that was asked of it. */
const isAuthentic = ({ failures }) => failures.every(({ kind }) => kind);

/** `file`, `earlier` and `reply` are Blobs, the last two optional. `step(what, done, total)` is awaited often. */
async function verify(file, pastedKeys, earlier, { pastedWitnesses = "", reply = null, complete = false, step = () => {} } = {}) {
  const report = { failures: [], logs: [], memories: [], events: [], erased: [], windows: new Map(), goodStamps: 0, noLowerBound: 0 };
  try {
    await checkBrowser();
    const keys = await readInput("The key", "Paste the whole line that memseal key prints.", () => Promise.all(keyLines(pastedKeys).map(parseKey)));
    const witnesses = await readInput("The witness's key", "Paste the whole line that its operator publishes.", () => Promise.all(keyLines(pastedWitnesses).map(parseWitnessKey)));
    const advice = "Use what memseal checkpoint prints, or an earlier bundle.";
    if (earlier) report.earlier = await readInput("The earlier checkpoint", advice, () => readEarlier(earlier, step));
    const kept = reply && (await readInput("The reply", "Save it as UTF-8, and pick it again.", () => readText(reply)));
    Object.assign(report, { keyGiven: keys.length > 0, witnessGiven: witnesses.length > 0 });
    await checkFile(report, await readText(file, step), keys, step);
    for (const checkpoint of (!report.failures.length && report.earlier?.checkpoints) || []) {
      const log = report.logs.find(({ name }) => name === checkpoint.origin);
      await attempt(report, `The earlier checkpoint of ${checkpoint.origin}`, () => checkExtends(log, checkpoint, step));
    }
    if (witnesses.length && isAuthentic(report)) await checkDates(report, witnesses, step);
    if (reply && isAuthentic(report)) await checkReply(report, kept);
    if (complete && isAuthentic(report)) report.failures.push(...listOmissions(report).map((each) => ({ ...each, kind: "incomplete" })));
    if (report.failures.length) return { ...report, exit: 1 };
    return { ...report, exit: keys.length ? 0 : 3 };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    // The first problem found decides the verdict.
    return report.failures.length ? { ...report, exit: 1 } : { exit: 2, reason: error.message };
  }
}
