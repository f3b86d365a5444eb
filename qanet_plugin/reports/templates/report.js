// Users' text reaches the page only through text nodes.
const { rows, passages, kinds } = JSON.parse(document.getElementById("data").textContent);
const [search, filter, count, list, more, all, heading] = "search filter count list more all questions"
  .split(" ")
  .map((id) => document.getElementById(id));
const PAGE = 50;
const MARGIN = 700; // Characters of a long passage that are shown on each side of a span.
const plainPassages = passages.map(plain);
const plainRows = rows.map((r) => plain([r.question, r.answer, ...r.gold].join("\n")));
let matching = [];
let words = [];
let isTyping = false;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// Runs of characters that have the same marks, as [marks, characters].
function runs(characters, marksAt) {
  const result = [];
  characters.forEach((character, index) => {
    const marks = marksAt(index);
    if (result.at(-1)?.[0] !== marks) result.push([marks, []]);
    result.at(-1)[1].push(character);
  });
  return result;
}

function highlighted(text) {
  const characters = Array.from(text);
  const found = foundIn(characters, words);
  return runs(characters, (index) => found[index]).map(([isFound, run]) =>
    isFound ? element("mark", "found", run.join("")) : run.join(""),
  );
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
  const found = foundIn(characters, words);
  const inside = (places, at) => places.some(([from, to]) => from <= at && at < to);
  const own = row.place ? [row.place] : [];
  const marksAt = (at) =>
    [inside(row.goldPlaces, at) && "gold", inside(own, at) && "predicted", found[at] && "found"]
      .filter(Boolean)
      .join(" ");
  const node = element("div", "passage");
  runs(characters, marksAt).forEach(([marks, run], index, { length }) => {
    const isLast = index === length - 1;
    if (marks) node.append(element("mark", marks, run.join("")));
    else node.append(...folded(run, index || isLast ? MARGIN : 0, isLast ? 0 : MARGIN));
  });
  return node;
}

function card(row) {
  const line = (label, text, style = "") =>
    element("div", style, element("span", "note", label), ...(text ? highlighted(text) : ["(no answer)"]));
  const link = element("a", "", `id ${row.id}`);
  link.href = `#${new URLSearchParams({ id: row.id })}`;
  const facts = [`${kinds[row.kind]} · F1 ${row.f1} · `, link];
  if (row.probability !== null) facts.push(` · no-answer probability ${row.probability.toFixed(2)}`);
  const lines = [
    element("div", "question", ...highlighted(row.question)),
    element("div", "note", ...facts),
    line("Gold: ", row.gold.join(" | ")),
    line("Predicted: ", row.answer, row.change ?? ""),
  ];
  if (row.before !== undefined) lines.push(line("Baseline: ", row.before));
  if (row.absent?.length) lines.push(line("Not in the passage: ", row.absent.join(", "), "worse"));
  return Object.assign(element("article", "card", ...lines, passage(row)), { tabIndex: -1 });
}

function showMore() {
  const added = matching.slice(list.children.length, list.children.length + PAGE).map(card);
  list.append(...added);
  more.hidden = list.children.length === matching.length;
  return added;
}

// A year is part of many ids, so an id counts only whole, or by a long start of it.
function isNamed(row) {
  const query = search.value.trim();
  if (/^\d{4}$/.test(query)) return false;
  return [row.id, `id ${row.id}`].includes(query) || (query.length >= 8 && row.id.startsWith(query));
}

function select(id) {
  if (id !== null) return rows.filter((row) => row.id === id);
  const wanted =
    { all: () => true, errors: (r) => r.kind !== "correct", absent: (r) => r.absent?.length }[filter.value] ??
    ((r) => r.kind === filter.value || r.change === filter.value);
  const inPassage = words.map((word) => plainPassages.map((text) => text.includes(word)));
  const direct = [];
  const byPassage = [];
  rows.forEach((row, index) => {
    const own = words.map((word) => plainRows[index].includes(word));
    if (wanted(row) && isNamed(row)) return void direct.push(row);
    if (!wanted(row) || !own.every((isOwn, n) => isOwn || inPassage[n][row.passage])) return;
    (own.every(Boolean) ? direct : byPassage).push(row);
  });
  return direct.concat(byPassage);
}

// The address is the only state: the controls and the list follow it.
function update() {
  const state = new URLSearchParams(location.hash.slice(1));
  if (search.value !== (state.get("search") ?? "")) search.value = state.get("search") ?? "";
  filter.value = state.get("filter") ?? "all";
  filter.value ||= "all";
  words = wordsOf(search.value);
  matching = select(state.get("id"));
  all.hidden = !state.has("id");
  count.textContent = `${matching.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  document.getElementById("nothing").hidden = matching.length > 0;
  list.replaceChildren();
  showMore();
  const place = history.state;
  if (!place) return void (location.hash && heading.scrollIntoView());
  while (list.children.length < Math.min(place.cards, matching.length)) showMore();
  focusable()[place.focus]?.focus({ preventScroll: true });
  scrollTo(0, place.top);
}

const focusable = () => [...document.querySelectorAll("a, input, select, [tabindex]")];

// For Back to return to.
function rememberPlace() {
  const focus = focusable().indexOf(document.activeElement);
  history.replaceState({ cards: list.children.length, top: scrollY, focus }, "");
}

// The browser would do nothing for a link to the address that it already shows.
addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  rememberPlace();
  history[link.href === location.href ? "replaceState" : "pushState"](null, "", link.href);
  isTyping = false;
  update();
  heading.focus({ preventScroll: true });
});

function store(asNewEntry) {
  const address = `#${new URLSearchParams({ filter: filter.value, search: search.value })}`;
  if (asNewEntry) rememberPlace();
  history[asNewEntry ? "pushState" : "replaceState"](null, "", address);
  update();
}

search.addEventListener("input", () => {
  store(!isTyping); // One step of Back undoes a whole search, and not one letter.
  isTyping = true;
});
search.addEventListener("change", () => (isTyping = false));
filter.addEventListener("change", () => {
  isTyping = false;
  store(true);
});
history.scrollRestoration = "manual";
// A reload keeps only what was stored before it began.
for (const name of ["pagehide", "beforeunload"]) addEventListener(name, rememberPlace);
for (const name of ["popstate", "pageshow"]) {
  addEventListener(name, () => {
    isTyping = false;
    update();
  });
}
more.addEventListener("click", () => showMore()[0]?.focus({ preventScroll: true }));
update();
