// The parts of a result. Everything from a file goes in as a text node, never as markup.

const count = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
const LIST_STEP = 100;
const PREVIEW_LENGTH = 300;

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
function longList(items, draw, className = "", tag = "ul") {
  const list = element(tag, `list ${className}`);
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

function drawWindow(record, report) {
  const window = report.windows.get(record);
  if (!window) return null;
  const copied = claimedTime(record) !== record.createdAt && " That is when it was copied here; its own date is a claim.";
  const early = isReceipt(record) && Date.parse(record.shownAt) < window.notBefore && " It says that it was shown before that, which is only a claim.";
  return element("div", "meta", window.falseDate && chip("False date", "bad"), element("span", "", `Written ${describeWindow(window)}.`, copied, early));
}

function drawState({ replaced, newer, archived }) {
  const by = newer ? newer.id.slice(0, 80) : "a newer memory";
  return [replaced && chip(`Replaced by ${by}`, "warn"), archived && chip("Archived", "warn")];
}

/** A memory's optional members. A record is valid whatever they hold, so a malformed one is left out. */
function drawMembers(memory) {
  const text = (value) => isText(value) && value && element("span", "text", value);
  const texts = (values) => Array.isArray(values) && values.some(text) && element("ul", "plain", ...values.filter(text).slice(0, 32).map((each) => element("li", "text", each)));
  const pairs = [
    ["Key", text(memory.key)],
    ["Value", text(memory.key) && (text(memory.value) || "None: this deletes the key")],
    ["Expires", isTime(memory.expires) && memory.expires],
    ["Branch", text(memory.branch)],
    ["Folder", text(memory.folder)],
    ["Cues", texts(memory.cues)],
    ["Applies to", texts(memory.when)],
    ["Cites", texts(memory.cites)],
  ];
  return pairs.some(([, value]) => value) && facts(pairs);
}

const VIAS = new Map([["agent", "By an agent"], ["person", "By a person"], ["import", "Imported"], ["capture", "Captured"]]);

function drawMemory(memory, report, lookup) {
  const tags = Array.isArray(memory.tags) ? memory.tags : [];
  const labels = [memory.type, memory.category, memory.project, ...tags].filter((label) => label && typeof label === "string");
  const marks = drawState(lookup.findState(memory));
  return element("li", marks.some(Boolean) ? "inactive" : "", element("p", "text", memory.content), drawMembers(memory), element("div", "meta",
    ...marks,
    memory.private === true && chip("Private", "warn"),
    (memory.pastTurn === true || memory.via === "capture") && chip("A turn of a past session"),
    memory.source?.kind === "salvage" && chip("Unverified: salvaged from a damaged store", "warn"),
    ...labels.map((label) => chip(label)),
    element("span", "text", memory.createdAt),
    VIAS.has(memory.via) && element("span", "", VIAS.get(memory.via)),
    matches(SESSION, memory.session) && element("span", "text", `session ${memory.session}`),
    typeof memory.id === "string" && element("code", "text", memory.id),
    typeof memory.log === "string" && element("code", "text", `record ${memory.index} of ${memory.log}`),
  ), drawWindow(memory, report));
}

/** A titled list with a filter. `texts(item)` are what the filter looks in. */
function drawFiltered(title, noun, placeholder, items, texts, draw) {
  const search = Object.assign(element("input"), { type: "search", placeholder, ariaLabel: `Filter ${noun}` });
  const found = element("div");
  const filter = () => {
    const wanted = search.value.trim().toLowerCase();
    const has = (text) => typeof text === "string" && text.toLowerCase().includes(wanted);
    const shown = wanted ? items.filter((item) => texts(item).some(has)) : items;
    found.replaceChildren(shown.length ? longList(shown, draw) : element("p", "soft", "Nothing matches."));
  };
  search.addEventListener("input", filter);
  filter();
  return section(title, items.length > 5 && search, found);
}

function drawMemories(report, lookup) {
  const title = count(report.memories.length, "memory", "memories");
  const texts = ({ content, id, tags, key, session }) => [content, id, key, session].concat(tags);
  return drawFiltered(title, "memories", "Filter by text, tag, id, key or session", report.memories, texts, (memory) => drawMemory(memory, report, lookup));
}

const FATES = {
  erased: ["Erased since", "warn"],
  omitted: ["Left out by the exporter", "warn"],
  elsewhere: ["Held elsewhere, not in this file"],
  contradicted: ["Contradicted: this file has another record at that position", "bad"],
};

function drawForget(forget, report) {
  const id = isText(forget.target.id) ? `the id ${JSON.stringify(forget.target.id.slice(0, 80))} and ` : "";
  return [element("div", "meta", element("span", "text", `Its forget, in ${forget.log}, claims ${id}the time ${forget.createdAt}.`)), drawWindow(forget, report)];
}

function drawShown(ref, report, lookup) {
  const [memory, fate] = [lookup.findMemory(ref), lookup.findFate(ref)];
  const name = element("code", "text", memory ? memory.id.slice(0, 80) : `record ${ref.index} of ${ref.log.slice(0, 80)}`);
  if (!memory) {
    const forget = fate === "erased" ? drawForget(lookup.findForget(ref), report) : [];
    return element("li", "", element("div", "meta", name, chip(...FATES[fate])), ...forget);
  }
  const text = memory.content.length > PREVIEW_LENGTH ? `${memory.content.slice(0, PREVIEW_LENGTH).toWellFormed()}…` : memory.content;
  return element("li", "", element("div", "text", text), element("div", "meta", name, ...drawState(lookup.findState(memory))));
}

function drawReceipt(receipt, report, lookup) {
  const { shownAt, tool, session, client, shown, index, log } = receipt;
  return element("li", "",
    element("div", "row", element("strong", "", shownAt), chip(tool), chip(`session ${session}`), matches(RECEIPT_NAME, client) && chip(client)),
    longList(shown, (ref) => drawShown(ref, report, lookup), "shown", "ol"),
    element("div", "meta", code(`receipt ${index} of ${log}`)),
    drawWindow(receipt, report));
}

/** The receipts, oldest first by the time that each claims. */
function drawTimeline(title, receipts, report, lookup) {
  const ordered = receipts.toSorted((a, b) => (a.shownAt > b.shownAt) - (a.shownAt < b.shownAt));
  const texts = ({ session, tool, shown }) => [session, tool, ...shown.map((ref) => lookup.findMemory(ref)?.id ?? lookup.findForget(ref)?.target.id)];
  const drawn = drawFiltered(title, "receipts", "Filter by session, tool or memory id", ordered, texts, (receipt) => drawReceipt(receipt, report, lookup));
  drawn.append(element("p", "soft small", "A receipt shows what memseal signed that it sent. It never shows that a memory was not seen. The marks on memories are as of the export."));
  return drawn;
}

/** What was compared with the earlier file. That a log only grew does not mean that it still has every memory. */
function drawComparison({ earlier, logs, memories, erased }) {
  const sizes = earlier.checkpoints.map(({ origin, size }) => {
    const { head } = logs.find(({ name }) => name === origin);
    return element("p", "", `The first ${count(size, "record")} of `, code(origin), `, now ${head.size}, have the hashes that were signed then. An erased memory keeps its hash, so this does not show that none was erased.`);
  });
  const [present, gone] = [memories, erased].map((items) => new Set(items.map(positionOf)));
  const absent = earlier.memories?.filter((memory) => !present.has(positionOf(memory))) ?? [];
  const drawAbsent = (memory) => element("li", "", element("div", "meta",
    element("code", "text", isText(memory.id) ? memory.id.slice(0, 80) : `record ${memory.index} of ${memory.log}`),
    chip(gone.has(positionOf(memory)) ? "Erased" : "Erased or left out: this file does not say which", "warn")));
  const total = earlier.memories && `Of the earlier file's ${count(earlier.memories.length, "memory", "memories")}, `;
  const missing = absent.length ? `${absent.length.toLocaleString("en")} ${absent.length === 1 ? "is" : "are"} not in this one:` : "none is absent from this one.";
  return section("What was compared", ...sizes,
    element("p", "", total ? total + missing : "No memories were compared. To compare them, pick the earlier bundle."),
    absent.length && longList(absent, drawAbsent));
}
