// Drawing one written answer and its mark. `innerHTML` gets only what the server has made safe.

import { ask, byId, element } from "./frame.js";

const MOST_NAMES = 12;
const shortly = (points) => String(Math.round(points * 100) / 100);
const link = (page, query, text, className = "") => element("a", { href: `${page}?${new URLSearchParams(query)}`, className }, text);
const button = (does, ...label) => {
  const made = element("button", {}, ...label);
  made.dataset.do = does;
  return made;
};

export class Screen {
  asTyped = false;
  #pile;
  #more = new Map();
  #drawn = new Map();

  constructor(pile) {
    this.#pile = pile;
  }

  draw(students) {
    const pile = this.#pile;
    const rows = students.map((student) => pile.rows.get(student));
    const [row] = rows;
    const mark = row ? pile.markOf(row.student) : { items: [], points: null, comment: "" };
    this.#progress();
    this.#part("whose", [students, this.#position(students)], () => (row ? this.#whose(rows) : []));
    this.#notices(rows);
    this.#part("answer", [row?.kind, this.asTyped], () => (row ? [this.#answer(row)] : []));
    this.#drawMore(row);
    this.#items(mark);
    byId("finished").hidden = Boolean(row);
    byId("giving").classList.toggle("idle", !row);
    const points = pile.pointsOf(mark) ?? (row?.blank && !row.inDoubt ? 0 : null);
    const by = mark.by ? ` by ${mark.by}${mark.keptBy && `, kept by ${mark.keptBy}`}${mark.when && `, ${mark.when}`}` : "";
    const total = element("b", {}, `${points === null ? "–" : shortly(points)} / ${shortly(pile.worth)}`);
    byId("total").replaceChildren(total, element("span", { className: "soft" }, by));
    for (const [id, value] of [["comment", mark.comment], ["points", mark.items.length ? "" : (mark.points ?? "")]]) {
      if (document.activeElement !== byId(id)) byId(id).value = value;
      byId(id).disabled = !row;
    }
  }

  // Pictures are fetched before their answer comes up.
  more(row) {
    if (!row?.hasMore) return null;
    if (!this.#more.has(row.kind)) this.#more.set(row.kind, ask("more", { ...this.#pile.place, student: row.student }));
    return this.#more.get(row.kind);
  }

  // What has not changed is left alone, so that the focus and a selection survive each refresh.
  #part(id, facts, children) {
    if (this.#drawn.get(id) === JSON.stringify(facts)) return false;
    this.#drawn.set(id, JSON.stringify(facts));
    byId(id).replaceChildren(...children());
    return true;
  }

  #progress() {
    const mine = this.#pile.mine();
    const done = mine.filter((row) => !this.#pile.waits(row)).length;
    Object.assign(byId("progress"), { max: mine.length || 1, value: done });
    byId("counts").textContent = `${done} of ${mine.length} marked`;
    const others = [...new Set(this.#pile.others.map((other) => other.marker))];
    byId("others").textContent = others.length ? `Also here: ${others.join(", ")}` : "";
    const finished = done < mine.length ? `New answers to mark: ${mine.length - done}. Press Enter.` : "All of these are marked.";
    byId("finished-text").textContent = mine.length ? finished : "There is no answer here.";
  }

  #position(students) {
    const groups = this.#pile.groups();
    return `Answer ${groups.findIndex((group) => group.includes(students[0])) + 1} of ${groups.length}`;
  }

  #whose(rows) {
    const { lesson } = this.#pile.place;
    const names = rows.slice(0, MOST_NAMES).flatMap((row, place) => [
      place ? ", " : " · ",
      element("span", { className: "numbered" }, `Student ${row.number}`),
      link("student", { name: row.student, lesson }, row.name, "named"),
    ]);
    const rest = rows.length > MOST_NAMES ? ` and ${rows.length - MOST_NAMES} more` : "";
    return [this.#position([rows[0].student]), ...names, rest];
  }

  #notices(rows) {
    const [row] = rows;
    const notices = [];
    if (rows.length > 1) notices.push([`${rows.length} students ${row.blank ? "left this blank" : "gave this same answer"}. One mark is for all.`]);
    const newer = rows.find((each) => each.overtaken)?.overtaken;
    if (newer) {
      const news = newer.kind === row.kind ? `${newer.mark.by || "Somebody"} has just changed this mark. ` : "A new hand-in has replaced this answer. ";
      notices.push([news, button("catchUp", "Show it")]);
    }
    for (const marker of this.#pile.othersAt(rows.map((each) => each.student))) notices.push([`${marker} has this answer open too.`]);
    for (const doubt of rows.length === 1 ? row.doubts : []) {
      if (doubt.kind === "mark" && doubt.says) continue;
      notices.push([doubt.says ? `${doubt.says}. ` : `This hand-in has a doubt of the kind “${doubt.kind}”. `, link("doubts", { id: doubt.id }, "See the doubt")]);
    }
    if (row?.mark.stale) notices.push(this.#earlierMark(row));
    const twin = row && this.#pile.markOfTwin(row);
    if (twin) {
      const given = `${twin.by} gave the same answer ${shortly(this.#pile.pointsOf(twin))} points. `;
      notices.push([given, button("keep", element("kbd", {}, "k"), " Give that mark")]);
    }
    const facts = notices.map((parts) => parts.map((part) => part.outerHTML ?? part));
    this.#part("notices", facts, () => notices.map((parts) => element("p", { className: "notice" }, ...parts)));
  }

  #earlierMark({ mark, doubts }) {
    const doubt = doubts.find((each) => each.kind === "mark" && each.says);
    const said = [`Mark this again: ${doubt?.says.replace(/: mark it again$/, "") ?? "its mark was for an earlier answer"}. `];
    said.push(`That mark was ${mark.by}'s${mark.comment && `, with the comment “${mark.comment}”`}. `);
    said.push(button("keep", element("kbd", {}, "k"), " Keep it"), " ");
    if (doubt?.says.includes("was worth")) said.push(button("rescale", "Scale all such marks"), " ");
    return doubt ? [...said, link("doubts", { id: doubt.id }, "See what changed")] : said;
  }

  #answer(row) {
    const { typed, html } = this.#pile.texts.get(row.kind);
    if (row.blank) return element("p", { className: "soft" }, row.inDoubt ? "Nothing stands under the question." : "No answer. A blank gets 0 points without a mark.");
    return this.asTyped ? element("pre", {}, typed) : element("div", { innerHTML: html });
  }

  async #drawMore(row) {
    const facts = [row?.kind, row?.hasMore];
    if (!this.#part("more", facts, () => (row?.hasMore ? ["Loading the rest…"] : [])) || !row?.hasMore) return;
    const more = await this.more(row);
    if (!more.ok) this.#more.delete(row.kind);
    if (this.#drawn.get("more") !== JSON.stringify(facts)) return;
    if (!more.ok) return byId("more").replaceChildren(element("p", { className: "refused" }, `Part of this answer cannot be shown. ${more.message}`));
    const stray = more.stray ? [element("h3", {}, "Text from elsewhere in the notebook"), element("div", { innerHTML: more.stray })] : [];
    const pictures = more.pictures.map((src) => element("img", { src, alt: "A picture from the student's answer" }));
    byId("more").replaceChildren(...stray, ...pictures);
  }

  #items(mark) {
    const { items } = this.#pile;
    this.#part("items", items.map((item) => [item.key, item.version]), () =>
      items.map((item) => {
        const parts = [element("kbd", {}, item.key), element("span", { innerHTML: item.html }), element("b", {}, `${shortly(item.points)} pt`)];
        const made = Object.assign(button("item", ...parts), { className: item.partial ? "partial" : "" });
        made.dataset.key = item.key;
        return made;
      }),
    );
    items.forEach((item, place) => byId("items").children[place].setAttribute("aria-pressed", mark.items.includes(item.id)));
  }
}
