// The dialog in which a rubric is changed. Each row is saved when its box is left.

import { ask, byId, showSaving } from "./frame.js";
import { outbox } from "./outbox.js";

// `refresh` brings the pile up to date with the server.
export function openEditor(pile, refresh) {
  const dialog = byId("editor");
  let turn = Promise.resolve();
  let unsaved = false;

  function say(text, failed) {
    unsaved = failed;
    Object.assign(byId("editor-says"), { textContent: text, className: failed ? "refused" : "marked" });
    showSaving(failed ? "Rubric not saved" : text && "✓ Saved", failed ? "unsaved" : "");
  }

  async function send(action, item, form) {
    const given = { points: form.elements.points.value, words: form.elements.words.value };
    // Enter saves a row, and leaving its box then would do it again.
    if (!form.isConnected || (action === "save_item" && item.sent === JSON.stringify(given) && !unsaved)) return;
    await outbox.emptied();
    const reply = await ask(action, { ...pile.place, item: item.id, version: item.version, ...given });
    if (!reply.ok) return say(`Not saved. ${reply.message}`, true);
    Object.assign(item, { version: reply.version, sent: JSON.stringify(given) });
    await refresh();
    say(`Saved. Marks that have this item: ${pile.items.find(({ id }) => id === item.id)?.uses ?? 0}.`, false);
    if (!item.id || action === "remove_item") draw();
  }

  function row(item) {
    const form = byId("editor-item").content.firstElementChild.cloneNode(true);
    const { points, words, save, remove } = form.elements;
    const inTurn = (action) => (turn = turn.then(() => send(action, item, form)));
    form.querySelector("kbd").textContent = item.key;
    [points.value, words.value, save.textContent, remove.hidden] = [item.points, item.words, item.id ? "Save" : "Add", !item.id];
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      inTurn("save_item");
    });
    words.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    });
    form.addEventListener("change", () => (item.id || (points.value && words.value)) && inTurn("save_item"));
    remove.addEventListener("click", () => inTurn("remove_item"));
    return form;
  }

  function draw() {
    const items = [...pile.items.map((item) => ({ ...item })), { id: "", version: "", key: "+", points: "", words: "" }];
    byId("editor-items").replaceChildren(...items.map(row));
    byId("editor-items").lastChild.elements.points.focus();
  }

  // A change that fails as the dialog closes must still be seen, once.
  async function close(event) {
    event.preventDefault();
    const knewOfFailure = unsaved;
    byId("editor-close").focus();
    await turn;
    if (!unsaved || knewOfFailure) dialog.close();
  }

  [dialog.oncancel, byId("editor-close").onclick] = [close, close];
  byId("editor-says").textContent = "";
  dialog.showModal();
  draw();
}
