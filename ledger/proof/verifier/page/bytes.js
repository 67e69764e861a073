// Bytes, hashes and text encodings. A hash is held as a string of 32 characters below U+0100,
// so that it can be compared with === and used as a key.

/** A rule is broken: exit status 1. */
class RuleError extends Error {
  /** Set if the file itself is intact, and only falls short of what was asked of it. */
  kind;
}
/** The input cannot be verified at all: exit status 2. */
class InputError extends Error {}

function must(condition, message, kind) {
  if (!condition) throw Object.assign(new RuleError(message), { kind });
}

const encoder = new TextEncoder();
const utf8 = (text) => encoder.encode(text);

function toBytes(binary) {
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

async function sha256(bytes) {
  return String.fromCharCode.apply(null, new Uint8Array(await crypto.subtle.digest("SHA-256", bytes)));
}

const HEX = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"));

function toHex(binary) {
  let hex = "";
  for (let at = 0; at < binary.length; at++) hex += HEX[binary.charCodeAt(at)];
  return hex;
}

const fromHex = (hex) => hex.replace(/../g, (pair) => String.fromCharCode(parseInt(pair, 16)));
const isHexHash = (value) => typeof value === "string" && /^[0-9a-f]{64}$/.test(value);

/** The bytes of standard base64, or null. atob accepts spaces and spare bits; encoding again does not. */
function fromBase64(text) {
  try {
    const binary = atob(text);
    return btoa(binary) === text ? binary : null;
  } catch {
    return null;
  }
}

function hashList(value, what) {
  must(Array.isArray(value), `${what} is not a list of hashes`);
  return value.map((text) => {
    const hash = fromBase64(text);
    must(hash?.length === 32, `${what} contains something that is not a base64 hash`);
    return hash;
  });
}

// Browsers cannot hold a string much longer than this, and a small gzip file can claim any length.
const MAX_FILE_BYTES = 500_000_000;

const tooLarge = (what) => new InputError(`${what}, which is past the format's limit. Ask the sender for a fresh export.`);

async function readAll(stream, packedLength) {
  const chunks = [];
  let length = 0;
  for (const reader = stream.getReader(); ; ) {
    const { done, value } = await reader.read();
    if (done) break;
    length += value.length;
    if (length > MAX_FILE_BYTES) {
      await reader.cancel();
      throw new InputError("The file is larger than 500 MB, too much for a browser. Verify it with memseal-verify.");
    }
    if (length > Math.max(32 * 2 ** 20, 100 * packedLength)) {
      await reader.cancel();
      throw tooLarge("The file unpacks to more than 100 times its size");
    }
    chunks.push(value);
  }
  return chunks;
}

/** The text of a file, however it was saved: gzip or not; UTF-8, or UTF-16 with a byte-order mark. */
async function readText(blob, step = () => {}) {
  let chunks;
  try {
    const [first, second] = new Uint8Array(await blob.slice(0, 2).arrayBuffer());
    const zipped = first === 0x1f && second === 0x8b;
    chunks = await readAll(zipped ? blob.stream().pipeThrough(new DecompressionStream("gzip")) : blob.stream(), blob.size);
  } catch (error) {
    if (error instanceof InputError) throw error;
    throw new InputError("The file was changed since you picked it, cannot be read, or is a damaged gzip file. Pick it again.");
  }
  const bytes = chunks.slice(0, 2).flatMap((chunk) => [...chunk.subarray(0, 2)]);
  let encoding = "utf-8";
  if (bytes[0] === 0xff && bytes[1] === 0xfe) encoding = "utf-16le";
  if (bytes[0] === 0xfe && bytes[1] === 0xff) encoding = "utf-16be";
  const decoder = new TextDecoder(encoding, { fatal: true });
  const decode = (...part) => {
    try {
      return decoder.decode(...part);
    } catch {
      throw new InputError("The file is not UTF-8 or UTF-16 text. Pick a bundle or a proof that memseal wrote.");
    }
  };
  const parts = [];
  for (const chunk of chunks) {
    parts.push(decode(chunk, { stream: true }));
    await step("Opening", parts.length, chunks.length);
  }
  return parts.join("") + decode();
}
