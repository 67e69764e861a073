// The rules for one record.

const MAX_RECORD_BYTES = 8 * 1024 * 1024;
const MAX_RECORD_DEPTH = 30;
const MAX_CONTENT_BYTES = 2 ** 20;
const MAX_TAGS = 100;
const MAX_LABEL_CHARACTERS = 256;

const isText = (value) => typeof value === "string";
const hexDigest = async (text) => toHex(await sha256(utf8(text)));

function isTime(value) {
  return isText(value) && /^(?!0000)\d{4}-/.test(value) && new Date(value).toJSON() === value;
}

function checkShape(value, depth) {
  if (typeof value !== "object" || value === null) return;
  must(depth <= MAX_RECORD_DEPTH, "It is nested more than 30 deep");
  must(!Object.hasOwn(value, "proof"), "It has a member named proof");
  for (const inner of Object.values(value)) checkShape(inner, depth + 1);
}

/** The two hashes that a memory carries over itself, in version 1 and in 0.1 alike. */
async function checkChainHashes({ content, contentHash, prevHash, createdAt, entryHash }) {
  must(isTime(createdAt), "Its createdAt is not a time");
  must(prevHash === null || isHexHash(prevHash), "Its prevHash is neither null nor a hash");
  must(isText(content), "Its content is not text");
  must(contentHash === (await hexDigest(content)), "Its text does not match its contentHash");
  const link = JSON.stringify({ contentHash, prevHash, createdAt });
  must(entryHash === (await hexDigest(link)), "Its entryHash does not match its contentHash, prevHash and createdAt");
}

async function checkRecord(record, bytes) {
  must(bytes.length <= MAX_RECORD_BYTES, "It is larger than 8 MiB");
  checkShape(record, 1);
  must(isOrigin(record.log) && isCount(record.index), "It has no log and index");
  must(isText(record.op), "It has no op");
  must(isTime(record.createdAt), "Its createdAt is not a time such as 2026-01-31T09:15:00.000Z");
  must(isText(record.nonce) && /^[0-9a-f]{32}$/.test(record.nonce), "Its nonce is not 32 hex digits");
  if (record.op === "remember") await checkMemory(record);
}

function checkLabel(label, name) {
  must(isText(label), `Its ${name} is not text`);
  if (longerThan(label, MAX_LABEL_CHARACTERS)) throw tooLarge(`A memory's ${name} has more than 256 characters`);
}

async function checkMemory(memory) {
  const { content, tags, details, source } = memory;
  const long = isText(content) && content.length * 3 > MAX_CONTENT_BYTES && utf8(content).length > MAX_CONTENT_BYTES;
  if (long) throw tooLarge("A memory has more than 1 MiB of text");
  must(Array.isArray(tags), "Its tags are not a list");
  if (tags.length > MAX_TAGS) throw tooLarge("A memory has more than 100 tags");
  for (const tag of tags) checkLabel(tag, "tag");
  for (const name of ["id", "type"]) checkLabel(memory[name], name);
  for (const name of ["category", "project", "client"]) if (name in memory) checkLabel(memory[name], name);
  must(details === undefined || isObject(details), "Its details are not an object");
  must(source === undefined || (isObject(source) && isText(source.kind) && isTime(source.at)), "Its source has no kind and time");
  await checkChainHashes(memory);
}

const isReference = (value) => isObject(value) && isText(value.log) && isCount(value.index) && isHexHash(value.leafHash);
const nameRecord = ({ op, id, log, index }) => `Record ${index} of ${log}${op === "remember" ? `, ${id.slice(0, 80)}` : ""}`;

/** The position and leaf hash that a forget event erases, or null for any other record. */
const forgetTarget = ({ op, clock, target }) => (op === "forget" && isCount(clock) && isReference(target) ? target : null);
