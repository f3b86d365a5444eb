"use strict";
// Users' text reaches the page only through text nodes.
const { rows, passages, kinds } = JSON.parse(document.getElementById("data").textContent);
const [search, filter, count, list, more] = ["search", "filter", "count", "list", "more"].map(
  (id) => document.getElementById(id),
);
const PAGE = 50;
const MARGIN = 700; // Characters of a long passage that are shown on each side of a span.
const lowerPassages = passages.map((text) => text.toLowerCase());
const lowerRows = rows.map((r) => [r.id, r.question, r.answer, ...r.gold].join("\n").toLowerCase());
let matching = [];

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function folded(characters, keepBefore, keepAfter) {
  const hidden = characters.slice(keepBefore, characters.length - keepAfter);
  if (characters.length < keepBefore + keepAfter + MARGIN) return [characters.join("")];
  const button = element("button", "", `${hidden.length.toLocaleString("en")} more characters`);
  button.onclick = () => button.replaceWith(hidden.join(""));
  const after = characters.slice(characters.length - keepAfter);
  return [characters.slice(0, keepBefore).join(""), button, after.join("")];
}

function passage(row) {
  const characters = Array.from(passages[row.passage]); // Offsets count code points.
  const own = row.place ? [row.place] : [];
  const cuts = [...new Set([0, characters.length, ...row.goldPlaces.flat(), ...own.flat()])];
  cuts.sort((a, b) => a - b);
  const pieces = cuts.slice(1).flatMap((end, index) => {
    const start = cuts[index];
    const inside = (places) => places.some(([from, to]) => from <= start && end <= to);
    const marks = [inside(row.goldPlaces) && "gold", inside(own) && "predicted"].filter(Boolean);
    const piece = characters.slice(start, end);
    if (marks.length) return [element("mark", marks.join(" "), piece.join(""))];
    const isLast = end === characters.length;
    return folded(piece, start || isLast ? MARGIN : 0, isLast ? 0 : MARGIN);
  });
  return element("div", "passage", ...pieces);
}

function card(row) {
  const line = (label, text, style = "") => element("div", style, element("span", "note", label), text);
  const facts = [kinds[row.kind], `F1 ${row.f1}`, `id ${row.id}`];
  if (row.probability !== null) facts.push(`no-answer probability ${row.probability.toFixed(2)}`);
  const lines = [
    element("div", "question", row.question),
    element("div", "note", facts.join(" · ")),
    line("Gold: ", row.gold.join(" | ") || "(no answer)"),
    line("Predicted: ", row.answer || "(no answer)", row.change ?? ""),
  ];
  if (row.before !== undefined) lines.push(line("Baseline: ", row.before || "(no answer)"));
  if (row.absent?.length) lines.push(line("Not in the passage: ", row.absent.join(", "), "worse"));
  return element("article", "card", ...lines, passage(row));
}

function showMore() {
  list.append(...matching.slice(list.children.length, list.children.length + PAGE).map(card));
  more.hidden = list.children.length === matching.length;
}

function update() {
  const query = search.value.trim().toLowerCase();
  const inPassage = lowerPassages.map((text) => text.includes(query));
  const wanted =
    { all: () => true, errors: (r) => r.kind !== "correct", absent: (r) => r.absent?.length }[filter.value] ??
    ((r) => r.kind === filter.value || r.change === filter.value);
  const direct = rows.filter((row, index) => wanted(row) && lowerRows[index].includes(query));
  const byPassage = rows.filter(
    (row, index) => wanted(row) && inPassage[row.passage] && !lowerRows[index].includes(query),
  );
  matching = direct.concat(byPassage);
  count.textContent = `${matching.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  list.replaceChildren();
  showMore();
}

for (const link of document.querySelectorAll("[data-filter]")) {
  link.addEventListener("click", () => {
    filter.value = link.dataset.filter;
    update();
  });
}
search.addEventListener("input", update);
filter.addEventListener("change", update);
more.addEventListener("click", showMore);
update();
