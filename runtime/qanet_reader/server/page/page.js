// Documents reach the page through textContent alone, so they stay text.
"use strict";

const form = document.querySelector("form");
const byId = (id) => document.getElementById(id);
const percent = (p) => (p < 0.005 ? "under 1%" : p > 0.995 ? "over 99%" : `${Math.round(100 * p)}%`);
const PATIENCE = 120_000; // Milliseconds. The first question may have a folder to index.
const AROUND = 400; // Characters of a pasted passage that are shown on each side of its answer.
let running;

function element(name, text, className = "") {
  return Object.assign(document.createElement(name), { textContent: text, className });
}

function say(headline, detail) {
  byId("answer").replaceChildren(...unbroken(headline));
  byId("answer").className = "";
  byId("detail").textContent = detail;
}

function placeOf(span) {
  const unit = ["line", "page", "paragraph"].find((name) => span[name]);
  return unit ? `${span.file}, ${unit} ${span[unit]}` : "Your passage";
}

// A browser may break a line after any hyphen, which would cut an option off its dashes.
function unbroken(text) {
  return text.split(/(?<!\S)(?=\S*-)(\S{2,40})(?!\S)/).map((part, at) => (at % 2 ? element("span", part, "word") : part));
}

// Offsets count code points, and JavaScript does not.
function marked(text, span) {
  if (!span) return unbroken(text);
  const points = Array.from(text);
  const [before, answer, after] = [[0, span[0]], span, [span[1]]].map((ends) => points.slice(...ends).join(""));
  const mark = element("mark", "");
  mark.append(...unbroken(answer));
  return [...unbroken(before), mark, ...unbroken(after)];
}

// The caption has the heading that a section's first passage begins with.
function withoutHeading({ text, headings, marked: span }) {
  const first = text.match(/^(.*)\n(?:[-=~^]{3,}\r?\n)?(?:\s*\n)?/);
  const cut = Array.from(first?.[0] ?? "").length;
  const isHeading = first && headings.at(-1)?.includes(first[1].trim().replace(/\s+/g, " "));
  if (!isHeading || (span && span[0] < cut)) return [text, span];
  return [text.slice(first[0].length), span?.map((end) => end - cut)];
}

function figure(passage, place, parts) {
  const [box, caption, quote] = ["figure", "figcaption", "blockquote"].map((name) => element(name, ""));
  caption.append(element("strong", (passage.headings ?? []).join(" \u203a ")), placeOf(place));
  if (passage.also_in?.length) caption.append(element("div", `Also in ${passage.also_in.map(placeOf).join("; ")}`));
  quote.append(...parts);
  box.append(caption, quote);
  return box;
}

function figuresOf(result, pasted) {
  if (pasted === undefined) {
    return result.passages.map((p) => figure(p, p.marked ? result : p, marked(...withoutHeading(p))));
  }
  if (!result.answer) return [];
  const points = Array.from(pasted);
  const [first, last] = [Math.max(0, result.start - AROUND), result.end + AROUND];
  const parts = marked(points.slice(first, last).join(""), [result.start - first, result.end - first]);
  return [figure({}, {}, [first ? "\u2026" : "", ...parts, last < points.length ? "\u2026" : ""])];
}

function notesOf(result) {
  const pairs = Object.entries(result.near_spellings ?? {}).map(([word, near]) => `\u201c${near}\u201d for \u201c${word}\u201d`);
  const share = percent(result.by_words_alone);
  return [
    result.question_truncated && "Only the end of the question was read.",
    pairs.length && `Searched for ${pairs.join(", ")}.`,
    result.by_words_alone && `Indexing is under way, so ${share} of the text was searched by words alone.`,
  ].filter(Boolean);
}

function fill(id, lines) {
  byId(id).hidden = !lines.length;
  byId(id).querySelector("ol, ul").replaceChildren(...lines.map((line) => element("li", line)));
}

function show(result, pasted) {
  const figures = figuresOf(result, pasted);
  // The model's probability is calibrated for one passage, and not for a search.
  const isSure = result.is_sure ?? Boolean(result.answer);
  const tell = (headline, ...details) => say(headline, [...details, ...notesOf(result)].join(" "));
  if (isSure) tell(result.answer, ...(pasted === undefined ? [] : [`Probability ${percent(result.score)}.`]));
  else if (result.answer) tell("No sure answer", "A guess is marked in the first passage.");
  else tell("No answer", figures.length ? "No short answer is sure enough." : "The text does not seem to say.");
  byId("answer").classList.toggle("long", isSure && result.answer.length > 60);
  byId("passages").classList.toggle("guess", !isSure);
  const titles = isSure ? ["Where it says so", "Other passages"] : ["These passages may help"];
  byId("passages").replaceChildren(...figures.flatMap((box, at) => (titles[at] ? [element("h3", titles[at]), box] : box)));

  const guesses = result.candidates.slice(result.answer ? 1 : 0).filter((span) => span.score >= 0.01);
  fill("guesses", guesses.map((span) => `${span.answer} \u00b7 ${placeOf(span)}`));
  const counts = Object.entries(result.skipped ?? {}).map(([kind, count]) => `${count} ${kind}`);
  fill("skipped", (result.skipped_files ?? []).map(({ file, cause }) => `${file}: ${cause}`));
  byId("skipped").hidden = !counts.length;
  byId("skipped").querySelector("summary").textContent = `Skipped: ${counts.join(", ")}`;
}

function clear() {
  for (const id of ["guesses", "skipped"]) byId(id).hidden = true;
  byId("passages").replaceChildren();
}

async function ask(event) {
  event.preventDefault();
  running?.abort(); // The server then stops its work on the last question.
  const request = (running = new AbortController());
  const timer = setTimeout(() => request.abort(), PATIENCE);
  const context = form.source.value === "passage" ? byId("passage").value : undefined;
  const body = JSON.stringify({ question: byId("question").value, context, top_k: 4, distinct: true });
  const headers = { "Content-Type": "application/json" };
  clear();
  say("", "Reading\u2026");
  const result = await fetch("answer", { method: "POST", headers, body, signal: request.signal })
    .then((response) => response.json())
    .catch(() => ({ error: "The server does not answer. Is it still running?" }));
  clearTimeout(timer);
  if (request !== running) return;
  if (result.error) say("That did not work", result.error);
  else show(result, context);
  if (byId("verdict").getBoundingClientRect().bottom > innerHeight / 2) byId("verdict").scrollIntoView();
}

function chooseSource() {
  byId("pasting").hidden = byId("passage").disabled = form.source.value !== "passage";
}

form.addEventListener("submit", ask);
form.addEventListener("change", chooseSource);
byId("passage").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
fetch("health").then((response) => response.json()).then(({ documents }) => {
  byId("sources").hidden = !documents;
  if (documents && !byId("passage").value) form.source.value = "folder";
  chooseSource();
}).catch(() => say("That did not work", "The server does not answer. Is it still running?"));
