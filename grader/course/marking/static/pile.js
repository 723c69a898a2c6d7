// The answers to one written question as this page knows them, and which of them comes next.

import { ask, me } from "./frame.js";
import { outbox } from "./outbox.js";

const UNMARKED = { items: [], points: null, comment: "", stale: false };

export class Pile {
  rows = new Map();
  texts = new Map();
  items = [];
  worth = 0;
  others = [];
  #page = String(Math.random());
  #stamp = "";
  // A count of changes made here, and its value at each student's last one.
  #changes = 0;
  #changedAt = new Map();

  constructor({ lesson, question, only, share, of }) {
    this.place = { lesson, question };
    this.isMine = (row) => (only ? row.student === only : (row.dealtAs - 1) % of === share - 1);
    outbox.addEventListener("saved", ({ detail: { mark, versions } }) => {
      if (mark.lesson !== lesson || mark.question !== question) return;
      for (const [student, version] of Object.entries(versions)) this.#change(student, { version });
    });
  }

  // Takes in what the server has. The students `onScreen()` keep what the marker saw, and only note a change as
  // `overtaken`: so a key pressed a moment later cannot replace another's mark unseen.
  async refresh(onScreen, anew = false) {
    const began = this.#changes;
    const known = { known: [...this.texts.keys()], stamp: anew ? "" : this.#stamp };
    const reply = await ask("question", { ...this.place, ...known, page: this.#page, student: onScreen()[0] ?? "" });
    if (!reply.ok) return reply;
    this.others = reply.others;
    if (!reply.rows) return reply;
    Object.assign(this, { items: reply.items, worth: reply.worth });
    for (const [kind, text] of Object.entries(reply.texts)) this.texts.set(kind, text);
    const merged = (row) => {
      const old = this.rows.get(row.student);
      if (old && (outbox.holds(row.student) || this.#changedAt.get(row.student) > began)) return old;
      return old && old.version !== row.version && onScreen().includes(row.student) ? { ...old, overtaken: row } : row;
    };
    this.rows = new Map(reply.rows.map((row) => [row.student, merged(row)]));
    this.#stamp = reply.stamp;
    return reply;
  }

  // Call it for students who leave the screen.
  catchUp(students) {
    for (const student of students) {
      const newer = this.rows.get(student)?.overtaken;
      if (newer && !outbox.holds(student)) this.rows.set(student, newer);
    }
  }

  // Lists of students with the same answer and the same mark, in order.
  groups() {
    const groups = new Map();
    for (const { student, kind, mark } of this.mine()) {
      const key = JSON.stringify([kind, mark.items, this.pointsOf(mark), mark.comment, mark.stale]);
      groups.set(key, groups.get(key) ?? []).get(key).push(student);
    }
    return [...groups.values()];
  }

  mine() {
    return [...this.rows.values()].filter(this.isMine);
  }

  groupOf(student) {
    return this.groups().find((group) => group.includes(student)) ?? [];
  }

  waits({ mark, blank, inDoubt }) {
    return this.worth > 0 && (mark.stale || (this.pointsOf(mark) === null && (!blank || inDoubt)));
  }

  // The next group that needs a mark, going round. One that another marker has open comes last.
  nextWaiting(after) {
    const groups = this.groups();
    const start = groups.findIndex((group) => group.includes(after)) + 1;
    const waiting = [...groups.slice(start), ...groups.slice(0, start)].filter(([first]) => this.waits(this.rows.get(first)));
    return waiting.find((group) => !group.includes(after) && !this.othersAt(group).length) ?? waiting[0] ?? [];
  }

  othersAt(group) {
    return this.others.filter((other) => group.includes(other.student)).map((other) => other.marker);
  }

  pointsOf(mark) {
    if (!mark.items.length || mark.stale) return mark.points;
    const sum = this.items.reduce((total, item) => total + (mark.items.includes(item.id) ? item.points : 0), 0);
    return Math.max(0, Math.min(Math.round(sum * 1e4) / 1e4, this.worth));
  }

  // A mark for an earlier answer is not this answer's.
  markOf(student) {
    const { mark } = this.rows.get(student);
    return mark.stale ? UNMARKED : mark;
  }

  toggled(student, item) {
    const given = this.markOf(student).items;
    const isKept = (other) => given.includes(other.id) && !item.clashes.includes(other.id);
    return this.items.filter((other) => (other.id === item.id ? !given.includes(item.id) : isKept(other))).map(({ id }) => id);
  }

  give(students, change) {
    const rows = students.map((student) => this.rows.get(student));
    const mark = { ...this.markOf(students[0]), ...change, stale: false, by: me, keptBy: "", when: "" };
    const seen = this.seen(students);
    const points = mark.items.length ? "" : String(mark.points ?? "");
    const doubts = (row) => row.doubts.filter((doubt) => !doubt.says);
    for (const row of rows) this.#change(row.student, { mark, doubts: doubts(row), overtaken: null });
    const about = `You gave ${this.nameOf(students[0])} ${this.pointsOf(mark) ?? "no"} points`;
    outbox.add({ ...this.place, seen, items: mark.items, points, comment: mark.comment, about });
  }

  seen(students) {
    return Object.fromEntries(students.map((student) => [student, this.rows.get(student).version]));
  }

  nameOf(student) {
    const { name, number } = this.rows.get(student);
    return document.documentElement.classList.contains("anonymous") ? `Student ${number}` : name;
  }

  // The mark that the same answer has elsewhere, as when a late hand-in repeats one that is already marked.
  markOfTwin(row) {
    const isMarked = (other) => other.kind === row.kind && !other.mark.stale && this.pointsOf(other.mark) !== null;
    return this.waits(row) && !row.mark.stale ? [...this.rows.values()].find(isMarked)?.mark : undefined;
  }

  #change(student, change) {
    if (this.rows.has(student)) this.rows.set(student, { ...this.rows.get(student), ...change });
    this.#changedAt.set(student, ++this.#changes);
  }
}
