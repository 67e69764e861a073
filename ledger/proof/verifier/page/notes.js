// C2SP verifier keys, signed notes and checkpoints.

const ED25519 = "\x01";
const MAX_SIGNATURES = 100;
const MAX_NOTE_CHARACTERS = 2 ** 20;

/** In code points, which a string's length may count twice. */
const longerThan = (text, limit) => text.length > limit && (text.length > 2 * limit || [...text].length > limit);
const isOrigin = (value) => typeof value === "string" && /^memseal\/[0-9a-f]{32}$/.test(value);

/** NAME+ID+KEY, where both the name and the id follow from the key. */
async function parseKey(text) {
  const [, name, id, encoded] = (typeof text === "string" && /^([^+]+)\+([0-9a-f]{8})\+(.+)$/.exec(text)) || [];
  const typed = encoded && fromBase64(encoded);
  must(typed?.length === 33 && typed[0] === ED25519, "It is not an Ed25519 verifier key");
  const raw = toBytes(typed.slice(1));
  must(name === `memseal/${toHex(await sha256(raw)).slice(0, 32)}`, "The key's name does not match the key");
  must(toHex(await sha256(toBytes(`${name}\n${typed}`))).startsWith(id), "The key's id does not match the key");
  const material = await crypto.subtle.importKey("raw", raw, "Ed25519", false, ["verify"]);
  return { text, name, id: fromHex(id), material };
}

function splitNote(note, what) {
  must(typeof note === "string" && !/[\0-\x09\x0b-\x1f]/.test(note), `${what} is not a signed note`);
  must(!longerThan(note, MAX_NOTE_CHARACTERS), `${what} is too long`);
  const blank = note.lastIndexOf("\n\n");
  const lines = note.slice(blank + 2).split("\n");
  must(blank >= 0 && lines.pop() === "" && lines.length > 0, `${what} is not a signed note`);
  must(lines.length <= MAX_SIGNATURES, `${what} has too many signatures`);
  const signatures = lines.map((line) => {
    const [, name, encoded] = /^— ([^\p{White_Space}+]+) ([^ ]+)$/u.exec(line) ?? [];
    const bytes = encoded && fromBase64(encoded);
    must(bytes?.length > 4, `${what} has a malformed signature line`);
    return { name, id: bytes.slice(0, 4), bytes: toBytes(bytes.slice(4)) };
  });
  return { text: note.slice(0, blank + 1), signatures };
}

/** The note's text, if `key` signed it. Other keys' signatures are ignored. */
async function openNote(note, key, what) {
  const { text, signatures } = splitNote(note, what);
  const own = signatures.filter(({ name, id }) => name === key.name && id === key.id);
  must(own.length > 0, `${what} is not signed by ${key.name}`);
  for (const { bytes } of own) {
    const good = await crypto.subtle.verify("Ed25519", key.material, bytes, utf8(text));
    must(good, `${what} was changed after it was signed`);
  }
  return text;
}

/** Parses a checkpoint without verifying any signature. */
async function peekCheckpoint(note, what) {
  const [, origin, size, encoded] = /^([^\n]+)\n(0|[1-9][0-9]*)\n([^\n]+)\n$/.exec(splitNote(note, what).text) ?? [];
  const root = encoded && fromBase64(encoded);
  must(root?.length === 32 && isCount(Number(size)), `${what} is not a name, a size and a root`);
  must(size !== "0" || root === (await sha256(utf8(""))), `${what} has the wrong root for an empty log`);
  return { origin, size: Number(size), root, note };
}

async function openCheckpoint(note, key, what) {
  await openNote(note, key, what);
  const checkpoint = await peekCheckpoint(note, what);
  must(checkpoint.origin === key.name, `${what} is that of another log`);
  return checkpoint;
}
