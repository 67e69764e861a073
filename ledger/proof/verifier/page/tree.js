// RFC 6962 Merkle trees. Sizes reach 2^53, past JavaScript's 32-bit operators, so this file divides instead.

const half = (number) => Math.floor(number / 2);
const isOdd = (number) => number % 2 === 1;

function leafHash(bytes) {
  const marked = new Uint8Array(bytes.length + 1);
  marked.set(bytes, 1);
  return sha256(marked);
}

// Neighbouring leaves share most of their path, and each call into WebCrypto is slow.
const recentNodes = new Map();

function nodeHash(left, right) {
  const children = left + right;
  let parent = recentNodes.get(children);
  if (!parent) {
    if (recentNodes.size > 4096) recentNodes.clear();
    recentNodes.set(children, (parent = sha256(toBytes("\x01" + children))));
  }
  return parent;
}

/** RFC 9162, section 2.1.3.2. The siblings on the left go into `frontier`: they are the tree before this leaf. */
async function provesInclusion(leaf, index, proof, { size, root }, frontier = []) {
  if (index >= size) return false;
  let [node, last, hash] = [index, size - 1, leaf];
  for (const sibling of proof) {
    if (last === 0) return false;
    if (isOdd(node) || node === last) {
      frontier.unshift(sibling);
      hash = await nodeHash(sibling, hash);
      while (node !== 0 && !isOdd(node)) [node, last] = [half(node), half(last)];
    } else {
      hash = await nodeHash(hash, sibling);
    }
    [node, last] = [half(node), half(last)];
  }
  return last === 0 && hash === root;
}

/** RFC 9162, section 2.1.4.2, and the two sizes that it leaves out: an empty tree, and the same tree. */
async function provesConsistency(older, newer, proof) {
  if (older.size > newer.size) return false;
  if (older.size === newer.size) return proof.length === 0 && older.root === newer.root;
  if (older.size === 0) return proof.length === 0 && older.root === (await sha256(utf8("")));
  const [first, ...rest] = subtreeCount(older.size) === 1 ? [older.root, ...proof] : proof;
  if (first === undefined) return false;
  let [node, last, before, after] = [older.size - 1, newer.size - 1, first, first];
  while (isOdd(node)) [node, last] = [half(node), half(last)];
  for (const sibling of rest) {
    if (last === 0) return false;
    if (isOdd(node) || node === last) {
      before = await nodeHash(sibling, before);
      after = await nodeHash(sibling, after);
      while (node !== 0 && !isOdd(node)) [node, last] = [half(node), half(last)];
    } else {
      after = await nodeHash(after, sibling);
    }
    [node, last] = [half(node), half(last)];
  }
  return last === 0 && before === older.root && after === newer.root;
}

/** How many full subtrees a tree of this size is made of. */
const subtreeCount = (size) => size.toString(2).replaceAll("0", "").length;

/** A growing tree, held as the roots of its full subtrees, largest first. */
class Frontier {
  constructor(size, hashes) {
    this.size = size;
    this.hashes = [...hashes];
  }

  async append(leaf) {
    let hash = leaf;
    for (let size = this.size++; isOdd(size); size = half(size)) hash = await nodeHash(this.hashes.pop(), hash);
    this.hashes.push(hash);
  }

  async root() {
    let hash = this.hashes.at(-1) ?? (await sha256(utf8("")));
    for (const left of this.hashes.slice(0, -1).reverse()) hash = await nodeHash(left, hash);
    return hash;
  }
}
