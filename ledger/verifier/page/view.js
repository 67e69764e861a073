// The page itself. Everything from a file goes in as a text node, never as markup.

const byId = (id) => document.getElementById(id);
const count = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
const LIST_STEP = 100;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

const chip = (text, tone = "") => element("span", `chip ${tone}`, text);
const code = (text) => element("code", "", text);
const section = (title, ...children) => element("section", "stack tight", element("h2", "", title), ...children);

function facts(pairs) {
  const rows = pairs.filter(([, value]) => value);
  return element("dl", "facts", ...rows.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]));
}

/** A list that shows a hundred items at a time, since a bundle may hold a million. */
function longList(items, draw, className = "") {
  const list = element("ul", `list ${className}`);
  const more = element("button");
  const grow = () => {
    list.append(...items.slice(list.children.length, list.children.length + LIST_STEP).map(draw));
    const left = items.length - list.children.length;
    more.textContent = `Show more (${left.toLocaleString("en")} left)`;
    more.hidden = left === 0;
  };
  more.addEventListener("click", grow);
  grow();
  return element("div", "stack tight", list, more);
}

function headline(report) {
  if (report.exit === 2) return ["", "Could not check this file", report.reason];
  if (report.exit === 1) {
    const found = count(report.failures.length, "check");
    return ["bad", "Do not rely on this file", `It fails ${found}, listed below. Ask the sender for a fresh export.`];
  }
  if (report.exit === 0) {
    const extended = report.extended ? " It extends the earlier checkpoint: history was only added to." : "";
    return ["good", "Intact, and signed by the key you gave", `Nothing was changed since it was signed.${extended}`];
  }
  if (!report.signer) {
    return ["warn", "Consistent, but unsigned", "A version 0.1 bundle has no signature, so anyone could have made it. Its ids and tags are not covered by any hash."];
  }
  return ["warn", "Intact, but anyone could have made it", "Paste the sender's key above to check that it is theirs."];
}

function drawLog(log) {
  let coverage = chip("A selection: nothing is claimed about the rest", "warn");
  if (log.from === 0) coverage = chip("Complete", "good");
  if (log.from > 0) coverage = chip(`Complete from record ${log.from} on`, "good");
  return element("li", "", element("div", "row", code(log.name), coverage), facts([
    ["Key", code(log.key.text)],
    ["Signed size", count(log.head.size, "record")],
    ["Signed root", code(btoa(log.head.root))],
  ]));
}

const drawFailure = ({ where, text }) => element("li", "", element("strong", "text", where), element("p", "text", text));

function drawErasure({ log, index, by }) {
  return element("li", "", facts([["Record", code(`${index} of ${log}`)], ["Erased by", code(by)]]));
}

function drawMemory(memory) {
  const tags = Array.isArray(memory.tags) ? memory.tags : [];
  const labels = [memory.type, memory.category, memory.project, ...tags].filter((label) => label && typeof label === "string");
  return element("li", "", element("p", "text", memory.content), element("div", "meta",
    memory.source?.kind === "salvage" && chip("Unverified: salvaged from a damaged store", "warn"),
    ...labels.map((label) => chip(label)),
    element("span", "text", memory.createdAt),
    typeof memory.id === "string" && element("code", "text", memory.id),
    typeof memory.log === "string" && element("code", "text", `record ${memory.index} of ${memory.log}`),
  ));
}

function drawMemories(memories) {
  const search = Object.assign(element("input"), { type: "search", placeholder: "Filter by text, tag or id", ariaLabel: "Filter memories" });
  const found = element("div");
  const filter = () => {
    const wanted = search.value.toLowerCase();
    const has = (text) => typeof text === "string" && text.toLowerCase().includes(wanted);
    const matches = memories.filter((memory) => [memory.content, memory.id, memory.tags].flat().some(has));
    found.replaceChildren(matches.length ? longList(matches, drawMemory) : element("p", "soft", "No memory matches."));
  };
  search.addEventListener("input", filter);
  filter();
  return section(count(memories.length, "memory", "memories"), memories.length > 5 && search, found);
}

function drawReport(report) {
  const [tone, title, detail] = headline(report);
  const verdict = element("div", `verdict ${tone}`, element("div", "", element("h2", "", title), element("p", "", detail)));
  verdict.dataset.exit = report.exit;
  byId("verdict").replaceChildren(verdict);
  if (document.activeElement.tagName !== "TEXTAREA") verdict.scrollIntoView({ block: "nearest" });
  if (report.exit === 2) return;
  // Nothing in a failed file can be trusted, so its memories are not shown.
  if (report.exit === 1) return byId("result").append(section("What failed", longList(report.failures, drawFailure, "bad")));
  const salvaged = report.memories.filter((memory) => memory.source?.kind === "salvage").length;
  byId("result").append(...[
    element("section", "card", facts([
      ["File", report.kind],
      ["Signed by", report.signer && code(report.signer)],
      ["Exported", report.exportedAt],
      ["Holds", `${count(report.memories.length, "memory", "memories")}, ${count(report.events, "event")}, ${report.erased.length} erased`],
      ["Unverified", salvaged && chip(`${count(salvaged, "memory", "memories")} salvaged from a damaged store`, "warn")],
    ])),
    report.logs.length && section(count(report.logs.length, "log"), longList(report.logs, drawLog)),
    report.erased.length && section("Erased", longList(report.erased, drawErasure)),
    report.memories.length && drawMemories(report.memories),
  ].filter(Boolean));
}

let running = new AbortController();

/** Verifies the current inputs. The old verdict is removed first, so it is never shown beside other inputs. */
async function check() {
  running.abort();
  const { signal } = (running = new AbortController());
  const [file] = byId("file").files;
  const [earlierFile] = byId("earlier-file").files;
  byId("earlier-clear").hidden = !earlierFile;
  byId("earlier").disabled = Boolean(earlierFile);
  byId("result").replaceChildren();
  if (!file) return byId("verdict").replaceChildren();
  const bar = Object.assign(element("progress"), { ariaLabel: "Checking" });
  byId("verdict").replaceChildren(element("div", "card stack tight", "Checking…", bar));
  const progress = async (done, total) => {
    bar.value = done / total;
    // WebCrypto may answer at once, which would leave the page no turn to paint or take input.
    await new Promise((resume) => setTimeout(resume));
    signal.throwIfAborted();
  };
  const pasted = byId("earlier").value.trim() ? new Blob([byId("earlier").value]) : null;
  let report;
  try {
    report = await verify(file, byId("keys").value, earlierFile ?? pasted, progress);
  } catch (error) {
    report = { exit: 2, reason: `Verification stopped (${error}). Verify the file with memseal-verify instead.` };
  }
  if (!signal.aborted) drawReport(report);
}

for (const id of ["file", "earlier-file"]) byId(id).addEventListener("change", check);
for (const id of ["keys", "earlier"]) byId(id).addEventListener("input", check);
byId("earlier-clear").addEventListener("click", () => {
  byId("earlier-file").value = "";
  check();
});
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
  if (event.target.id === "keys") byId("keys").value = await readText(files[0]).catch(String);
  else byId(event.target.id?.startsWith("earlier") ? "earlier-file" : "file").files = files;
  check();
});
check();
