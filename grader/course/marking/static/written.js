// Marking one written question: what each key and button does.

import { openEditor } from "./editor.js";
import { alarm, ask, byId, hideNames, me, showSaving } from "./frame.js";
import { outbox } from "./outbox.js";
import { Pile } from "./pile.js";
import { Screen } from "./screen.js";

const REFRESH_MS = 2500;
const TYPING_MS = 700;
const KEYS = { Enter: "next", ArrowRight: "after", ArrowLeft: "before", b: "back", u: "undo", c: "comment", p: "points",
  k: "keep", e: "edit", s: "source", h: "names", "?": "keys" };

const pile = new Pile(byId("bar").dataset);
const screen = new Screen(pile);
// The students whose one answer is on the screen, and the first of each earlier screen.
let shown = [];
const trail = [];
let typing = null;

function show(students, isStep = true) {
  const leaving = shown;
  if (isStep && leaving.length && !students.includes(leaving[0])) trail.push(leaving[0]);
  byId("reading").focus({ preventScroll: true });
  byId("reading").scrollTop = 0;
  pile.catchUp(leaving);
  shown = students.length ? pile.groupOf(students[0]) : [];
  history.replaceState(null, "", `#${pile.rows.get(shown[0])?.number ?? ""}`);
  screen.draw(shown);
  screen.more(pile.rows.get(pile.nextWaiting(shown[0])[0]));
  refresh();
}

// With `anew`, the answer on the screen is brought up to date too.
async function refresh(anew = false) {
  const reply = await pile.refresh(() => (anew ? [] : shown), anew);
  if (!outbox.isStuck()) alarm(reply.ok ? "" : `This page is out of date. ${reply.message}`);
  shown = shown.filter((student) => pile.rows.has(student));
  if (reply.ok) screen.draw(shown);
  return reply.ok;
}

function give(change) {
  if (!shown.length) return showSaving("No answer is open", "busy");
  pile.give(shown, change);
  screen.draw(shown);
}

// Words go to the answer that was open when they were typed, so this comes before every other step.
function saveComment() {
  if (typing === null) return;
  clearTimeout(typing);
  typing = null;
  give({ comment: byId("comment").value.trim() });
}

function savePoints() {
  const box = byId("points");
  const typed = box.value.trim().normalize("NFKC").replace(",", ".");
  const points = typed ? Number(typed) : null;
  box.setCustomValidity(!typed || (/^\d*\.?\d+$/.test(typed) && points <= pile.worth) ? "" : `Type a number from 0 to ${pile.worth}.`);
  if (!box.reportValidity()) showSaving("Points not saved", "unsaved");
  else if (shown.length && points !== (pile.markOf(shown[0]).items.length ? null : pile.markOf(shown[0]).points)) give({ items: [], points });
  return box.validity.valid;
}

function step(by) {
  const groups = pile.groups();
  const place = groups.findIndex((group) => group.includes(shown[0]));
  show(groups.at(place < 0 ? Math.min(by, 0) : (place + by) % groups.length) ?? []);
}

async function afterSaving(action) {
  await outbox.emptied();
  const reply = await ask(action, pile.place);
  if (reply.ok) await refresh(true);
  else showSaving(`Not done. ${reply.message}`, "unsaved");
  return reply;
}

const COMMANDS = {
  item(key) {
    const item = pile.items.find((each) => each.key === key);
    if (!item) showSaving(`There is no item ${key}`, "unsaved");
    else give({ items: shown.length ? pile.toggled(shown[0], item) : [], points: null });
  },
  next() {
    const following = pile.nextWaiting(shown[0]);
    if (following.length && following[0] === shown[0]) showSaving("This is the last answer without a mark", "busy");
    if (following.length || shown.length) show(following);
    else byId("onwards").click();
  },
  after: () => step(1),
  before: () => step(-1),
  back: () => (trail.length ? show([trail.pop()], false) : step(-1)),
  async undo() {
    const { ok, undone, kept } = await afterSaving("undo");
    if (!ok) return;
    if (undone.length || kept.length) show([undone[0] ?? kept[0]]);
    if (kept.length) showSaving(`Not undone, since the mark was changed again: ${kept.length} of ${kept.length + undone.length}`, "unsaved");
    else showSaving(undone.length ? "✓ Undone, and saved" : "You have no mark to undo here", undone.length ? "" : "busy");
  },
  async rescale() {
    const { ok, count } = await afterSaving("rescale");
    if (ok) showSaving(`✓ Marks scaled: ${count}. Typed points are not scaled`);
  },
  keep() {
    const mark = pile.rows.get(shown[0])?.mark;
    if (mark?.stale) give(mark);
    else showSaving("This answer has no earlier mark to keep", "busy");
  },
  catchUp: () => show(shown),
  comment: () => byId("comment").focus(),
  points: () => byId("points").select(),
  edit: () => openEditor(pile, refresh),
  source() {
    screen.asTyped = !screen.asTyped;
    screen.draw(shown);
  },
  names: () => hideNames(!byId("hide-names").checked),
  keys: () => byId("keys").showModal(),
};

function run(command, key) {
  saveComment();
  // While marks cannot be saved, more of them would only put more work at risk.
  if (outbox.isStuck() && ["item", "keep", "next"].includes(command)) return showSaving("Not saved: marking is paused", "unsaved");
  if (!me && command !== "keys") return byId("naming").showModal();
  COMMANDS[command](key);
}

function onKey(event) {
  const { target, key } = event;
  if (event.isComposing || document.querySelector("dialog[open]")) return;
  if (target.matches("#comment, #points")) {
    const goesOn = key === "Enter" && (target.id === "points" || event.ctrlKey || event.metaKey);
    if (!goesOn && key !== "Escape") return;
    event.preventDefault();
    if (target.id === "points" && !savePoints() && goesOn) return;
    byId("reading").focus();
    return goesOn && run("next");
  }
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input:not([type=checkbox])")) return;
  if (key === "Enter" && target.matches("a, button")) return;
  // By their place, since on a French keyboard the digits need Shift.
  const digit = /^\d$/.test(key) ? key : event.code.match(/^Digit(\d)$/)?.[1];
  const command = digit ? "item" : (KEYS[key] ?? KEYS[key.toLowerCase()]);
  if (!command) return;
  event.preventDefault();
  if (!event.repeat || key.startsWith("Arrow")) run(command, digit);
}

await outbox.emptied();
while (!(await refresh())) await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
const reloadedAt = pile.mine().find((row) => `#${row.number}` === location.hash || byId("bar").dataset.only);
show(reloadedAt ? [reloadedAt.student] : pile.nextWaiting());
setInterval(refresh, REFRESH_MS);

document.addEventListener("keydown", onKey);
document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-do]");
  if (!button) return;
  // After a click, Enter should go on, and not press the same button again.
  if (event.detail) byId("reading").focus({ preventScroll: true });
  run(button.dataset.do, button.dataset.key);
});
byId("comment").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(saveComment, TYPING_MS);
  if (!outbox.isStuck()) showSaving("Saving…", "busy");
});
byId("comment").addEventListener("blur", saveComment);
byId("points").addEventListener("change", savePoints);
addEventListener("pagehide", saveComment);
outbox.addEventListener("dropped", async ({ detail: { mark } }) => {
  await refresh(true);
  show(Object.keys(mark.seen));
});
