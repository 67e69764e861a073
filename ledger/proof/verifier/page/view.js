// The page itself: its inputs, and a verdict and a result for each file.

const byId = (id) => document.getElementById(id);
const SLICE_MS = 40;

// For a file that is intact, but falls short of what was asked. The gravest comes first.
const SHORTFALLS = {
  date: ["bad", "Intact, but a date in it is false", "A witness's stamps contradict the date of each record listed below."],
  reply: ["bad", "Intact, but it has no receipt for that reply", "The reply's text must be exact. It may also be in another export."],
  incomplete: ["bad", "Intact, but not complete", "It may leave records out, as listed below. Ask the sender for memseal export --all -o FILE, with no filter. For a team's file they must add --space TEAM, or they would send their own memories."],
  unstamped: ["warn", "Intact, but not all of it is stamped", "Check the witness's key, or ask the sender to run memseal timestamp and export again."],
  unshown: ["warn", "Intact, but not shown to extend the earlier checkpoint", "A selection can honestly lack that proof, and without it a rewritten history is not ruled out. Send the earlier file back, and ask for the same export with --extends and that file."],
};

function headline(report) {
  if (report.exit === 2) return ["", "Could not check this file", report.reason];
  if (report.isForked) {
    return ["bad", "Forked: one key signed two histories", "The files that you picked contradict each other, so do not rely on either. Keep both: together they prove it."];
  }
  if (report.isOtherKey) {
    const team = "If it is a team's, that has another key: ask the sender for memseal key --space TEAM.";
    return ["bad", "Do not rely on this file yet", `It is signed by another key than the one you gave. ${team}`];
  }
  if (!isAuthentic(report)) {
    const found = count(report.failures.length, "check");
    return ["bad", "Do not rely on this file", `It fails ${found}, listed below. Ask the sender for a fresh export.`];
  }
  const isSelection = report.signer && !report.isProof && listOmissions(report).length > 0;
  const extent = isSelection ? ". It is only a selection" : "";
  if (report.exit === 1) {
    const [tone, title, detail] = Object.entries(SHORTFALLS).find(([name]) => report.failures.some(({ kind }) => kind === name))[1];
    return [tone, title + extent, report.keyGiven ? detail : `${detail} Without the sender's key, anyone could have made it.`];
  }
  if (report.exit === 0) {
    const extended = report.earlier ? " It extends the earlier checkpoint: see what was compared, below." : "";
    const matched = report.matched ? " It has the receipt for that reply." : "";
    return ["good", `Intact, and signed by the key you gave${extent}`, `Nothing was changed since it was signed.${extended}${matched}`];
  }
  if (!report.signer) {
    return ["warn", "Consistent, but unsigned", "A version 0.1 bundle has no signature, so anyone could have made it, and it may be a selection. Its ids and tags are not covered by any hash."];
  }
  return ["warn", `Intact, but anyone could have made it${extent}`, "Paste the sender's key above to check that it is theirs."];
}

/** What the verdict must add, though it fails no check. */
function listCaveats(report) {
  if (report.exit === 2 || !isAuthentic(report)) return [];
  const shown = report.events.filter(isReceipt).flatMap(({ shown }) => shown);
  const refs = new Map(shown.map((ref) => [`${positionOf(ref)} ${ref.leafHash}`, ref]));
  const fates = refs.size ? [...refs.values()].map(indexRecords(report).findFate) : [];
  const [omitted, contradicted] = ["omitted", "contradicted"].map((fate) => fates.filter((each) => each === fate).length);
  return [
    ...[...(report.unrelated ?? [])].map((name) => `It is not shown to share its history with ${name}. To check that, choose the older one as the earlier bundle.`),
    report.noLowerBound && `Records with no lower bound: ${report.noLowerBound}. No stamp here precedes them, so they could be backdated.`,
    omitted && `Memories that the receipts name, but that the exporter left out: ${omitted}.`,
    contradicted && `References in the receipts that this file contradicts: ${contradicted}.`,
  ].filter(Boolean);
}

function drawVerdict(name, report) {
  const [tone, title, detail] = headline(report);
  const verdict = element("div", `verdict ${tone}`, element("div", "", element("code", "text", name), element("h2", "", title), ...[detail, ...listCaveats(report)].map((text) => element("p", "", text))));
  verdict.dataset.exit = report.exit;
  return verdict;
}

function listUnchecked({ events, logs, memories, witnessGiven, goodStamps }) {
  const stamps = events.filter(({ op }) => op === "stamp");
  const tokens = stamps.filter(({ token }) => token).length;
  const others = stamps.length - tokens - goodStamps;
  const unknown = witnessGiven ? "No witness that you gave is shown to have signed them for this log." : "Paste the witness's key above.";
  return [
    tokens && `${count(tokens, "RFC 3161 timestamp")}. This page cannot check those: use memseal-verify --tsa.`,
    others > 0 && `${count(others, "cosignature")}. ${unknown}`,
    goodStamps ? "Whatever follows the last checked stamp, which the key's holder could have rewritten." : "The dates. Each is the writer's claim.",
    memories.length && !(logs.length && logs.every(({ inactive }) => inactive)) && "Which memories are archived, or replaced by one outside this file. It does not say.",
  ].filter(Boolean);
}

function drawResult(report) {
  const failures = report.failures.length && section("What failed", longList(report.failures, drawFailure, headline(report)[0]));
  // Nothing in an altered file can be trusted, so its memories are not shown.
  if (!isAuthentic(report)) return [failures];
  const lookup = indexRecords(report);
  const receipts = report.events.filter(isReceipt);
  const salvaged = report.memories.filter((memory) => memory.source?.kind === "salvage").length;
  const isWhole = report.logs.some(({ from }) => from !== undefined);
  const isExtended = report.earlier && !report.failures.some(({ kind }) => kind === "unshown");
  return [
    failures,
    element("section", "card", facts([
      ["File", report.kind],
      ["Signed by", report.signer && code(report.signer)],
      ["Exported", report.exportedAt],
      ["Holds", `${count(report.memories.length, "memory", "memories")}, ${count(report.events.length, "event")}${isWhole ? `, ${report.erased.length} erased` : ""}`],
      ["Unverified", salvaged && chip(`${count(salvaged, "memory", "memories")} salvaged from a damaged store`, "warn")],
      ["Stamps", report.goodStamps && `${count(report.goodStamps, "cosignature")} checked. A date is false if it is over 5 minutes outside its window.`],
      ["Witnesses", report.byWitness && element("ul", "plain", ...[...report.byWitness].map(([{ name }, stamps]) => element("li", "text", `${count(stamps, "cosignature")} by ${name}`)))],
      ["Not checked", element("ul", "plain", ...listUnchecked(report).map((text) => element("li", "", text)))],
    ])),
    isExtended && drawComparison(report),
    report.matched?.length && drawTimeline("The receipt for the reply", report.matched, report, lookup),
    receipts.length && drawTimeline(`Timeline of ${count(receipts.length, "receipt")}`, receipts, report, lookup),
    report.logs.length && section(count(report.logs.length, "log"), longList(report.logs, drawLog)),
    report.erased.length && section("Erased", longList(report.erased, drawErasure)),
    report.memories.length && drawMemories(report, lookup),
  ];
}

/** Returns a card with a progress bar, and a `step` for `verify` that updates it and lets the page take input. */
function drawProgress(name, signal) {
  const [label, bar] = [element("span", "", "Waiting…"), Object.assign(element("progress"), { ariaLabel: "Checking" })];
  let paused = 0;
  const pause = async (what, done, total) => {
    if (label.textContent !== `${what}…`) label.textContent = `${what}…`;
    bar.value = done / total;
    // Not setTimeout, which a browser slows to once a second in a hidden tab.
    const { port1, port2 } = new MessageChannel();
    await new Promise((resume) => ((port1.onmessage = resume), port2.postMessage(null)));
    port1.close();
    signal.throwIfAborted();
    paused = performance.now();
  };
  const card = element("div", "card stack tight", element("code", "text", name), label, bar);
  return { card, step: (...progress) => performance.now() - paused > SLICE_MS && pause(...progress) };
}

// The inputs are emptied after each pick, or picking an edited file again would raise no event.
const picked = { file: [], "earlier-file": [], "reply-file": [] };
let running = new AbortController();

/** Verifies the current inputs. The old verdicts are removed first, so none is ever shown beside other inputs. */
async function check() {
  running.abort();
  const { signal } = (running = new AbortController());
  for (const [id, files] of Object.entries(picked)) {
    byId(`${id}-names`).textContent = files.map(({ name }) => name).join(", ");
    byId(`${id}-clear`).hidden = !files.length;
  }
  const [files, [earlierFile], [reply]] = Object.values(picked);
  byId("earlier").disabled = Boolean(earlierFile);
  const earlier = earlierFile ?? (byId("earlier").value.trim() ? new Blob([byId("earlier").value]) : null);
  const pending = files.map(({ name }) => drawProgress(name, signal));
  byId("verdict").replaceChildren(...pending.map(({ card }) => card));
  byId("result").replaceChildren();
  const options = { pastedWitnesses: byId("witnesses").value, reply, complete: byId("complete").checked };
  const stopped = (error) => ({ exit: 2, reason: `Verification stopped (${error}). Verify the file with memseal-verify instead.` });
  const checked = [];
  for (const [at, { card, step }] of pending.entries()) {
    const report = await verify(files[at], byId("keys").value, earlier, { ...options, step }).catch(stopped);
    if (signal.aborted) return;
    checked.push({ name: files[at].name, report, card });
  }
  // No verdict is drawn before this, since a fork fails files that are each intact.
  await compareFiles(checked, pending.at(-1)?.step).catch((error) => checked.forEach((each) => (each.report = stopped(error))));
  if (signal.aborted) return;
  for (const { name, report, card } of checked) {
    const verdict = drawVerdict(name, report);
    card.replaceWith(verdict);
    if (document.activeElement.tagName !== "TEXTAREA") verdict.scrollIntoView({ block: "nearest" });
    if (report.exit === 2) continue;
    byId("result").append(element("article", "stack", files.length > 1 && element("h2", "text file", name), ...drawResult(report)));
  }
}

function pick(id, files) {
  picked[id] = [...files].slice(0, byId(id).multiple ? undefined : 1);
  byId(id).value = "";
  check();
}

for (const id of Object.keys(picked)) {
  byId(id).addEventListener("change", () => pick(id, byId(id).files));
  byId(`${id}-clear`).addEventListener("click", () => (pick(id, []), byId(id).focus()));
}
for (const id of ["keys", "earlier", "witnesses", "complete"]) byId(id).addEventListener("input", check);
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
document.addEventListener("dragleave", () => document.body.classList.remove("dragging"));
document.addEventListener("drop", async (event) => {
  document.body.classList.remove("dragging");
  const { files } = event.dataTransfer;
  if (!files.length) return;
  event.preventDefault();
  const input = byId(event.target.closest("[data-drop]")?.dataset.drop ?? "file");
  if (input.type === "file") return pick(input.id, files);
  input.value = await readText(files[0]).catch(String);
  check();
});
check();
