// Conveniences only: every page and form works without this script.
"use strict";

// While an audit runs, keep the parts of the page that report on it up to date.
async function follow() {
  const address = document.querySelector("[data-follow]")?.dataset.follow;
  if (!address) return;
  const response = await fetch(address).catch(() => null);
  if (!response?.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of [...fresh.body.children]) {
    const old = document.getElementById(part.id);
    // Left alone when unchanged, so that a screen reader does not announce it again.
    showCopyButtons(part);
    if (old && old.innerHTML.trim() !== part.innerHTML.trim()) old.replaceChildren(...part.childNodes);
  }
  setTimeout(follow, 500);
}
setTimeout(follow, 200);

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const rows = all("[data-row]");
const boxes = all("[name=pick][type=checkbox], [name=related]");
const wholePage = document.getElementById("page");
const everything = document.querySelector("[name=all][type=checkbox]");
const said = document.getElementById("said");
for (const part of all("[data-script]")) part.hidden = false;

document.addEventListener("keydown", (event) => {
  const typing = event.target.closest("input:not([type=checkbox]), textarea, select");
  const command = event.ctrlKey || event.metaKey;
  if (event.key === "Enter" && command && typing) event.target.form?.requestSubmit();
  if (event.key === "Escape") said?.remove();
  if (typing || command || event.altKey) return;
  const row = event.target.closest("[data-row]");
  if (event.key === "/") {
    const search = document.querySelector("input[type=search]");
    if (search) search.select();
    else location.assign(`${document.querySelector(".brand").href}#q`);
  } else if (event.key === "j" || event.key === "k") {
    (row ? rows[rows.indexOf(row) + (event.key === "j" ? 1 : -1)] : rows[0])?.focus();
  } else if (event.key === "Enter" && event.target === row) {
    row.querySelector("a").click();
  } else if (/^[a-z]$/.test(event.key) && !event.repeat) {
    // The toolbar's button acts on the ticked rows. If there are none, this row is meant.
    const selector = `[aria-keyshortcuts=${event.key}]`;
    const [own, shared] = [row?.querySelector(selector), document.querySelector(`.toolbar ${selector}`)];
    const ticked = boxes.some((box) => box.checked);
    if (!own && shared && !ticked) row?.querySelector("[name=pick]")?.click();
    (ticked ? shared ?? own : own ?? shared)?.click();
  } else return;
  event.preventDefault();
});

let lastTicked;
document.addEventListener("click", async ({ target, shiftKey }) => {
  if (target === wholePage || target === everything) {
    for (const box of boxes) box.checked = target.checked;
  } else if (boxes.includes(target)) {
    const ends = [boxes.indexOf(target), boxes.indexOf(shiftKey && lastTicked ? lastTicked : target)];
    for (const box of boxes.slice(Math.min(...ends), Math.max(...ends) + 1)) box.checked = target.checked;
    lastTicked = target;
  } else if (target.dataset.copy !== undefined) {
    const label = (target.dataset.label ??= target.textContent);
    target.textContent = await navigator.clipboard.writeText(target.dataset.copy).then(() => "Copied", () => "Not copied");
    setTimeout(() => (target.textContent = label), 1500);
  }
  countTicks();
});

function countTicks() {
  const count = boxes.filter((box) => box.checked).length;
  if (wholePage) wholePage.checked = count === boxes.length;
  if (everything && count < boxes.length) everything.checked = false;
  const total = everything?.checked ? Number(everything.dataset.total) : count;
  const label = document.getElementById("ticked");
  if (label) label.textContent = total ? `${total.toLocaleString("en")} selected` : "";
}
countTicks();

function showCopyButtons(within = document) {
  for (const button of all("[data-copy]", within)) button.hidden = !navigator.clipboard;
}
showCopyButtons();

// A count holds only for the selection that it was made of.
document.getElementById("selection")?.addEventListener("input", () => document.getElementById("counted")?.remove());

// A team's space is mostly other people's logs.
document.querySelector("#selection select[name=space]")?.addEventListener("change", ({ target }) => {
  const everyone = target.form.querySelector("[name=everyone][type=checkbox]");
  if (everyone) everyone.checked = target.value !== "";
});

// A double click must not sign two events.
for (const form of all("form[data-once]")) {
  let sent = false;
  form.addEventListener("submit", (event) => {
    if (sent) event.preventDefault();
    sent ||= event.submitter?.formMethod !== "dialog";
  });
  addEventListener("pageshow", () => (sent = false));
}

// After an action, or a question that was cancelled, come back to the same place on the page.
// `place` is a hash of the page's address, so the browser stores no text.
const place = document.querySelector("main").dataset.place;
const focusable = rows.length ? rows : all("#act button");
addEventListener("pagehide", () => {
  const focused = focusable.findIndex((each) => each.contains(document.activeElement));
  sessionStorage.setItem(place, JSON.stringify([scrollY, focused]));
});
const address = new URL(location);
if (said || address.searchParams.has("ticked")) {
  const [top, focused] = JSON.parse(sessionStorage.getItem(place)) ?? [0, -1];
  scrollTo(0, top);
  focusable[Math.min(focused, focusable.length - 1)]?.focus({ preventScroll: true });
  for (const name of ["said", "ticked"]) address.searchParams.delete(name);
  history.replaceState(null, "", said?.lastElementChild.href ?? address);
}
said?.lastElementChild.addEventListener("click", (event) => (event.preventDefault(), said.remove()));
addEventListener("pagehide", () => said?.remove());
