// The rules for a version 1 bundle, in the order in which they are checked.

const positionOf = ({ log, index }) => `${log} ${index}`;

/** Runs one check. A broken rule is reported with its location, and the other checks continue. */
async function attempt(report, where, check) {
  try {
    return await check();
  } catch (error) {
    if (!(error instanceof RuleError)) throw error;
    report.failures.push({ where, text: `${error.message}.`, kind: error.kind });
    return undefined;
  }
}

/** 1. A log's key, its checkpoint, its range, and the proofs from its earlier checkpoints. */
async function openLog(header) {
  must(isObject(header), "It is not an object");
  const key = await parseKey(header.key);
  const head = await openCheckpoint(header.checkpoint, key, "Its checkpoint");
  const { from, frontier, consistency = [] } = header;
  must(from === undefined || (isCount(from) && from <= head.size), "Its from is not a position in the log");
  const log = { name: key.name, key, head, from, leaves: new Map(), proven: [head] };
  if ([header.archived, header.superseded].every((indexes) => Array.isArray(indexes) && indexes.every(isCount))) {
    log.inactive = { archived: new Set(header.archived), superseded: new Set(header.superseded) };
  }
  if (frontier !== undefined) {
    log.compact = true;
    log.frontier = hashList(frontier, "Its frontier");
    must(from !== undefined && log.frontier.length === subtreeCount(from), "Its frontier does not match its from");
  }
  must(Array.isArray(consistency) && consistency.every(isObject), "Its consistency is not a list of objects");
  for (const { checkpoint, proof } of consistency) {
    const earlier = await openCheckpoint(checkpoint, key, "An earlier checkpoint");
    const proven = await provesConsistency(earlier, head, hashList(proof, "A consistency proof"));
    must(proven, `It is not shown to extend its own checkpoint of size ${earlier.size}`);
    log.proven.push(earlier);
  }
  return log;
}

/** 2. An item's leaf hash: computed for a record, stated for an erased one. */
async function leafOf(array, members) {
  if (array !== "erased") {
    const bytes = utf8(canonical(members));
    return { leaf: await leafHash(bytes), bytes };
  }
  must(Object.keys(members).sort().join() === "index,leafHash,log", "It has other members than log, index, leafHash and proof");
  must(isHexHash(members.leafHash), "Its leafHash is not 64 hex digits");
  return { leaf: fromHex(members.leafHash) };
}

/** 3. The item is tied to its log's signed root. */
async function checkPosition(log, index, leaf, proof) {
  must(index < log.head.size, "It lies past the log's signed size");
  if (log.compact && index >= log.from) return must(proof === undefined, "It has a proof, inside a compact range");
  const before = [];
  const proven = await provesInclusion(leaf, index, hashList(proof, "Its proof"), log.head, before);
  must(proven, "It is not what was signed: its proof does not lead to the log's root");
  if (index === log.from) log.frontier = before;
}

/** Verifies one of the three arrays, and returns its digest in the manifest. */
async function checkItems(report, logs, array, items, step) {
  const leaves = new Uint8Array(32 * items.length);
  let last = { log: "", index: 0 };
  for (const [at, item] of items.entries()) {
    const located = isObject(item) && isOrigin(item.log) && isCount(item.index);
    const where = `${array}[${at}]${located ? `: record ${item.index} of ${item.log}` : ""}`;
    await attempt(report, located && isText(item.id) ? `${where}, ${item.id.slice(0, 80)}` : where, async () => {
      must(located, "It has no log and index");
      const { proof, ...members } = item;
      const { leaf, bytes } = await leafOf(array, members);
      leaves.set(toBytes(leaf), 32 * at);
      const sorted = item.log > last.log || (item.log === last.log && item.index > last.index);
      last = item;
      must(logs.has(item.log), "The bundle has no checkpoint for its log");
      const log = logs.get(item.log);
      must(!log.leaves.has(item.index), "Its position appears twice");
      log.leaves.set(item.index, leaf);
      if (array !== "erased") await checkRecord(members, bytes);
      await checkPosition(log, item.index, leaf, proof);
      must(sorted, "It is out of order");
      must((item.op === "remember") === (array === "entries"), "It is in the wrong list for its op");
    });
    await step();
  }
  return toHex(await sha256(leaves));
}

/** 4. A log that claims a range has every leaf of it, and a compact one's leaves hash to its root. */
async function checkRange(log, step) {
  for (let index = log.from; index < log.head.size; index++) must(log.leaves.has(index), `Record ${index} is not in the bundle`);
  if (log.compact) {
    const root = (await computeRoots(log, [log.head.size], step)).get(log.head.size);
    must(root === log.head.root, "Its records are not those that were signed: they hash to another root");
  }
}

/** The log's root at each of these sizes that the bundle has enough leaves to compute. */
async function computeRoots(log, sizes, step) {
  const roots = new Map();
  const tree = log.frontier && new Frontier(log.from, log.frontier);
  for (const size of tree ? sizes.filter((size) => size >= log.from).sort((a, b) => a - b) : []) {
    while (tree.size < size) {
      await tree.append(log.leaves.get(tree.size));
      await step("Hashing the log", tree.size - log.from, log.head.size - log.from);
    }
    roots.set(size, await tree.root());
  }
  return roots;
}

/** The log's root at each of these sizes that the bundle shows, by a checkpoint or by its leaves. */
async function findRoots(log, sizes, step) {
  const roots = new Map([[0, await sha256(utf8(""))], ...log.proven.map(({ size, root }) => [size, root])]);
  return new Map([...roots, ...(await computeRoots(log, sizes.filter((size) => !roots.has(size)), step))]);
}

/** 5. Each absent record was erased by its own log or by the exporter. */
function checkErasures(report, bundle, exporter) {
  const erasers = new Map();
  for (const event of bundle.events.filter(isObject)) {
    const target = forgetTarget(event);
    if (target && (event.log === target.log || event.log === exporter.name)) {
      erasers.set(`${positionOf(target)} ${target.leafHash}`, event.log);
    }
  }
  for (const item of bundle.erased) {
    if (!isObject(item) || !isOrigin(item.log) || !isCount(item.index) || !isHexHash(item.leafHash)) continue;
    const by = erasers.get(`${positionOf(item)} ${item.leafHash}`);
    if (by) report.erased.push({ log: item.log, index: item.index, by });
    else report.failures.push({ where: `Record ${item.index} of ${item.log}`, text: "It is missing, and no forget event erased it." });
  }
}

/** 6. The exporter signed exactly this bundle. */
async function checkManifest({ manifest, ...rest }, digests, exporter) {
  const text = await openNote(manifest, exporter, "It");
  const digest = await hexDigest(canonical({ ...rest, ...digests }));
  must(text === `memseal bundle 1\nsha256:${digest}\n`, "The bundle is not the one that was signed: something was changed, added or dropped");
}

/** 7. An earlier checkpoint is a prefix of the same log here. */
async function checkExtends(log, { note, size, root }, step) {
  must(log, "This file has nothing of that log", "unshown");
  await openCheckpoint(note, log.key, "It");
  must(size <= log.head.size, `It has ${size} records, and this file only ${log.head.size}: history was rolled back, or the files are swapped`);
  const known = (await findRoots(log, [size], step)).get(size);
  must(known, `This file has no proof from that checkpoint, of ${size} records, to its own, of ${log.head.size}`, "unshown");
  must(known === root, "The log has forked: its history here is not the one that was signed earlier");
}

async function checkBundle(report, bundle, step) {
  report.kind = "A bundle, version 1";
  const exporter = await attempt(report, "The exporter's key", () => parseKey(bundle.key));
  await attempt(report, "The bundle", () => {
    for (const name of ["logs", ...ARRAYS]) must(Array.isArray(bundle[name]), `Its ${name} is not a list`);
    must(isText(bundle.exportedAt), "It has no exportedAt");
  });
  if (report.failures.length) return;

  const logs = new Map();
  for (const [at, header] of bundle.logs.entries()) {
    await attempt(report, `logs[${at}]`, async () => {
      const log = await openLog(header);
      const sorted = log.name > (report.logs.at(-1)?.name ?? "");
      logs.set(log.name, log);
      report.logs.push(log);
      must(sorted, "It is repeated or out of order");
    });
  }
  if (report.failures.length) return;

  const total = ARRAYS.reduce((sum, array) => sum + bundle[array].length, 0);
  let done = 0;
  const stepItem = () => step("Checking records", ++done, total);
  const digests = {};
  for (const array of ARRAYS) digests[array] = await checkItems(report, logs, array, bundle[array], stepItem);
  for (const log of logs.values()) if (log.from !== undefined) await attempt(report, log.name, () => checkRange(log, step));
  checkErasures(report, bundle, exporter);
  await attempt(report, "The manifest", () => checkManifest(bundle, digests, exporter));
  Object.assign(report, { signer: exporter.text, exportedAt: bundle.exportedAt, memories: bundle.entries, events: bundle.events });
}
