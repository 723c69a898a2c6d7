// Forms with `data-action` are sent to the server, and then drawn again from a fresh copy of the page.
// `data-at-once` sends each change, and `data-also` names other elements that the action changes.

import { alarm, ask, byId, element, explainRefusal, showSaving } from "./frame.js";
import "./outbox.js";

const LISTS = ["chosen", "doubts"];
const SLOW_MS = 4000;
// One at a time, since each needs the versions that the one before it has brought.
let turn = Promise.resolve();
const edited = new Set();

function contentOf(form) {
  const data = new FormData(form);
  const lists = Object.fromEntries(LISTS.map((name) => [name, data.getAll(name)]));
  return { ...Object.fromEntries(data), ...lists, seen: JSON.parse(form.dataset.seen ?? "{}") };
}

async function send(form, action) {
  const sent = contentOf(form);
  edited.delete(form.id);
  form.querySelector(".refused")?.remove();
  showSaving("Saving…", "busy");
  const slow = setTimeout(() => showSaving("Not saved yet: waiting for grading to end…", "unsaved"), SLOW_MS);
  let reply = await ask(action, sent);
  clearTimeout(slow);
  if (reply.now) {
    if (!(await explainRefusal(reply))) return redraw(form, "Not saved: theirs stays");
    reply = await ask(action, { ...sent, seen: reply.now });
  }
  alarm(reply.ok || reply.refused ? "" : `NOT SAVED. ${reply.message} Then save it again.`);
  if (reply.ok) return redraw(form, "✓ Saved");
  edited.add(form.id);
  showSaving("Not saved", "unsaved");
  const advice = "now" in reply ? " Reload the page to see it." : "";
  form.append(element("p", { className: "refused", role: "alert" }, `Not saved. ${reply.message}${advice}`));
}

async function redraw(form, says) {
  const response = await fetch(location.href).catch(() => null);
  if (!response?.ok) return showSaving(`${says}. Reload the page to go on.`, "unsaved");
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const focused = document.activeElement.id;
  for (const id of form.closest("[data-also]")?.dataset.also.split(" ") ?? []) replace(id, fresh);
  if (edited.has(form.id)) takeVersions(form, fresh.getElementById(form.id));
  else if (form.id) replace(form.id, fresh);
  if (document.activeElement === document.body) {
    (byId(focused) ?? document.querySelector("main article :is(a, button)"))?.focus({ preventScroll: true });
  }
  showSaving(says);
}

function replace(id, fresh) {
  const [old, made] = [byId(id), fresh.getElementById(id)];
  for (const fold of old?.querySelectorAll("details[id]") ?? []) fresh.getElementById(fold.id)?.toggleAttribute("open", fold.open);
  old?.replaceWith(made ?? "");
}

// The marker has typed on meanwhile, and those words stay.
function takeVersions(form, made) {
  if (!made) return;
  form.dataset.seen = made.dataset.seen;
  if (form.elements.version) form.elements.version.value = made.elements.version.value;
}

function inTurn(form, action) {
  turn = turn.then(() => {
    const present = form.id ? byId(form.id) : form;
    return present?.isConnected && send(present, action ?? present.dataset.action);
  });
}

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.action) return;
  event.preventDefault();
  inTurn(event.target, event.submitter?.dataset.action);
});
document.addEventListener("input", ({ target }) => {
  if (!target.form?.id) return;
  edited.add(target.form.id);
  showSaving("Not saved yet", "busy");
});
document.addEventListener("change", ({ target }) => {
  if (target.form && "atOnce" in target.form.dataset) inTurn(target.form);
});
addEventListener("beforeunload", (event) => [...edited].some(Boolean) && event.preventDefault());
