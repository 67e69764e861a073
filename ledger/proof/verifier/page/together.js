// Files that were picked together. Each can be intact, though one key signed two histories.

/** Whether one copy of a log is a prefix of the other, or undefined if the files do not show it. */
async function agree(first, second, step) {
  const shorter = Math.min(first.head.size, second.head.size);
  const sizes = [...new Set([...first.proven, ...second.proven].map(({ size }) => size))].filter((size) => size <= shorter);
  const [ours, theirs] = [await findRoots(first, sizes, step), await findRoots(second, sizes, step)];
  if (sizes.some((size) => ours.has(size) && theirs.has(size) && ours.get(size) !== theirs.get(size))) return false;
  if (ours.has(shorter) && theirs.has(shorter)) return true;
  for (const [index, leaf] of first.leaves) if ((second.leaves.get(index) ?? leaf) !== leaf) return false;
  return undefined;
}

/** Fails both files of each pair that contradict each other in a log. `files` has a `name` and a `report` for each. */
async function compareFiles(files, step = () => {}) {
  const authentic = files.filter(({ report }) => report.exit !== 2 && isAuthentic(report));
  const pairs = authentic.flatMap((first, at) => authentic.slice(at + 1).map((second) => [first, second]));
  for (const [first, second] of pairs) {
    for (const log of first.report.logs) {
      const same = second.report.logs.find(({ name }) => name === log.name);
      const verdict = same ? await agree(log, same, step) : true;
      for (const [{ report }, other] of [[first, second], [second, first]]) {
        if (verdict === undefined) (report.unrelated ??= new Set()).add(other.name);
        if (verdict !== false) continue;
        report.failures.push({ where: log.name, text: `The log has forked: ${other.name} has another history of it.` });
        Object.assign(report, { exit: 1, isForked: true });
      }
    }
  }
}
