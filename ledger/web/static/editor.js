// Sends what is typed in the editor to the viewer, which keeps it until it is saved. The browser stores none of it.
"use strict";

const editor = document.querySelector("form[data-draft]");
let sending = null;
let hasChanged = false;

// Resolves to whether this run of the viewer answered. One request is on its way at a time, so the last one wins.
function sendDraft() {
  hasChanged = true;
  return (sending ??= sendChanges().finally(() => (sending = null)));
}

async function sendChanges() {
  let isRunning;
  while (hasChanged) {
    hasChanged = false;
    const body = new URLSearchParams(new FormData(editor));
    const answer = await fetch(editor.dataset.draft, { method: "POST", body }).catch(() => null);
    isRunning = answer !== null && answer.status !== 403;
  }
  document.getElementById("stopped").hidden = isRunning;
  return isRunning;
}

editor.addEventListener("input", sendDraft);

// A form that is sent to a viewer which has stopped is lost with the page, so ask first.
// That also keeps a late draft from arriving after the save, and a double click from saving twice.
let isLeaving = false;
editor.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (isLeaving) return;
  isLeaving = true;
  if (await sendDraft()) {
    const action = editor.action;
    editor.action = event.submitter?.getAttribute("formaction") ?? action;
    editor.submit();
    editor.action = action;
  } else {
    isLeaving = false;
    document.getElementById("stopped").scrollIntoView({ block: "center" });
  }
});
addEventListener("pageshow", () => (isLeaving = false));

// The next page may show the draft, so let the last change arrive first.
document.addEventListener("click", async (event) => {
  const link = event.target.closest("a");
  if (!link || !sending || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (await sending) location.assign(link.href);
});
