// Marking one written question: what each key and button does.

import { openEditor } from "./editor.js";
import { alarm, ask, byId, hideNames, me, showSaving } from "./frame.js";
import { outbox } from "./outbox.js";
import { Pile } from "./pile.js";
import { Screen } from "./screen.js";

const REFRESH_MS = 2500;
const TYPING_MS = 700;
// Undo is Ctrl+Z, and no letter changes a mark unasked: a marker may type a comment without opening its box.
const KEYS = { Enter: "next", ArrowRight: "after", ArrowLeft: "before", b: "back", c: "comment", p: "points",
  k: "keep", e: "edit", s: "source", h: "names", "?": "keys" };

const pile = new Pile(byId("bar").dataset);
const screen = new Screen(pile);
// The students whose one answer is on the screen, and the first of each earlier screen.
let shown = [];
const trail = [];
// The box that has unsaved text, and the timer that will save it.
let typing = null;
// While an undo is under way, later keys wait for the answer that it will show.
let pending = null;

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

// Text goes to the answer that was open when it was typed, so this comes before every other step.
function saveTyped() {
  if (!typing) return;
  const { box, timer } = typing;
  clearTimeout(timer);
  typing = null;
  if (box.id === "comment") give({ comment: box.value.trim() });
  else if (box.validity.valid) give({ items: [], points: typedPoints() });
}

function typedPoints() {
  const typed = byId("points").value.trim().normalize("NFKC").replace(",", ".");
  return typed ? (/^(\d+\.?\d*|\.\d+)$/.test(typed) ? Number(typed) : NaN) : null;
}

function onTyping({ target: box }) {
  clearTimeout(typing?.timer);
  typing = { box, timer: setTimeout(saveTyped, TYPING_MS) };
  if (box.id === "points") box.setCustomValidity(typedPoints() <= pile.worth ? "" : `Type a number from 0 to ${pile.worth}.`);
  if (!box.validity.valid) showSaving("Points not saved", "unsaved");
  else if (!outbox.isStuck()) showSaving("Saving…", "busy");
}

function step(by) {
  const groups = pile.groups();
  const place = groups.findIndex((group) => group.includes(shown[0]));
  show(groups.at(place < 0 ? Math.min(by, 0) : (place + by) % groups.length) ?? []);
}

async function afterSaving(action, sent = () => ({})) {
  await outbox.emptied();
  const reply = await ask(action, { ...pile.place, ...sent() });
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
    else if (undone.length) showSaving(`✓ Undone for ${pile.nameOf(undone[0])}`);
    else showSaving("You have no mark to undo here", "busy");
  },
  async rescale() {
    const { ok, count } = await afterSaving("rescale");
    if (ok) showSaving(`✓ Marks scaled: ${count}. Typed points are not scaled`);
  },
  async keep() {
    const row = pile.rows.get(shown[0]);
    const twin = row && pile.markOfTwin(row);
    if (twin) give(twin);
    else if (!row?.mark.stale) showSaving("No mark is offered for this answer", "busy");
    else if ((await afterSaving("keep", () => ({ seen: pile.seen(shown) }))).ok) showSaving("✓ Saved");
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
  if (pending) return pending.then(() => run(command, key));
  saveTyped();
  // While marks cannot be saved, more of them would only put more work at risk.
  if (outbox.isStuck() && ["item", "keep", "next", "undo", "rescale"].includes(command)) return showSaving("Not saved: marking is paused", "unsaved");
  if (!me && command !== "keys") return byId("naming").showModal();
  const outcome = COMMANDS[command](key);
  if (outcome instanceof Promise) pending = outcome.finally(() => (pending = null));
}

function onKey(event) {
  const { target, key } = event;
  if (event.isComposing || document.querySelector("dialog[open]")) return;
  if (target.matches("#comment, #points")) {
    const goesOn = key === "Enter" && (target.id === "points" || event.ctrlKey || event.metaKey);
    if (!goesOn && key !== "Escape") return;
    event.preventDefault();
    if (goesOn && !target.reportValidity()) return;
    byId("reading").focus();
    return goesOn && run("next");
  }
  if (event.altKey || target.matches("input:not([type=checkbox])")) return;
  if (event.ctrlKey || event.metaKey) {
    if (key !== "z") return;
    event.preventDefault();
    return event.repeat || run("undo");
  }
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
for (const box of [byId("comment"), byId("points")]) {
  box.addEventListener("input", onTyping);
  box.addEventListener("blur", () => {
    saveTyped();
    box.setCustomValidity("");
  });
}
addEventListener("pagehide", saveTyped);
outbox.addEventListener("dropped", async ({ detail: { mark } }) => {
  await refresh(true);
  show(Object.keys(mark.seen));
});
