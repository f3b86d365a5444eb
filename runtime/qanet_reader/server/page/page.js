// Documents reach the page through textContent alone, so they stay text.
"use strict";

const form = document.querySelector("form");
const byId = (id) => document.getElementById(id);
const percent = (p) => (p < 0.005 ? "under 1%" : p > 0.995 ? "over 99%" : `${Math.round(100 * p)}%`);
const PATIENCE = 120_000; // Milliseconds. The first question may have a folder to index.
let running;

function element(name, text, className = "") {
  return Object.assign(document.createElement(name), { textContent: text, className });
}

function say(headline, detail) {
  byId("answer").textContent = headline;
  byId("detail").textContent = detail;
}

function placeOf(span) {
  const unit = ["line", "page", "paragraph"].find((name) => span[name]);
  return unit ? `${span.file}, ${unit} ${span[unit]}` : "Your passage";
}

// The text with the answer marked. `before` is what leads up to it, since it may occur twice.
function marked(text, answer, before) {
  const lead = before.slice(-40).trimStart();
  const at = text.includes(lead + answer) ? text.indexOf(lead + answer) + lead.length : text.indexOf(answer);
  if (!answer || at < 0) return [text];
  return [text.slice(0, at), element("mark", answer), text.slice(at + answer.length)];
}

function figure(passage, parts) {
  const [box, caption, quote] = ["figure", "figcaption", "blockquote"].map((name) => element(name, ""));
  caption.append(element("strong", (passage.headings ?? []).join(" \u203a ")), placeOf(passage));
  quote.append(...parts);
  quote.tabIndex = 0;
  box.append(caption, quote);
  return box;
}

function figuresOf(result, pasted) {
  if (pasted === undefined) {
    const before = result.answer ? result.excerpt[0] + result.excerpt[1] : "";
    return result.passages.map((p, at) => figure(p, marked(p.text, at ? "" : result.answer, before)));
  }
  if (!result.answer) return [];
  const points = Array.from(pasted); // Offsets count code points, and JavaScript does not.
  const [before, after] = [points.slice(0, result.start), points.slice(result.end)];
  return [figure({}, [before.join(""), element("mark", result.answer), after.join("")])];
}

function fill(id, lines) {
  byId(id).hidden = !lines.length;
  byId(id).querySelector("ol, ul").replaceChildren(...lines.map((line) => element("li", line)));
}

function show(result, pasted) {
  const figures = figuresOf(result, pasted);
  const cut = result.question_truncated ? " Only the end of the question was read." : "";
  if (result.answer) say(result.answer, `Probability ${percent(result.score)}.${cut}`);
  else if (figures.length) say("No answer", `No short answer is sure enough.${cut}`);
  else say("No answer", `The text does not seem to say.${cut}`);
  byId("found").hidden = !figures.length;
  byId("passages-title").textContent = result.answer ? "Where it says so" : "These passages may help";
  byId("passages").replaceChildren(...figures);
  const mark = document.querySelector("mark");
  if (mark) mark.parentNode.scrollTop = mark.offsetTop - mark.parentNode.clientHeight / 2;

  const guesses = result.candidates.slice(result.answer ? 1 : 0).filter((span) => span.score >= 0.01);
  fill("guesses", guesses.map((span) => `${span.answer} (${percent(span.score)}) \u00b7 ${placeOf(span)}`));
  const counts = Object.entries(result.skipped ?? {}).map(([kind, count]) => `${count} ${kind}`);
  fill("skipped", (result.skipped_files ?? []).map(({ file, cause }) => `${file}: ${cause}`));
  byId("skipped").hidden = !counts.length;
  byId("skipped").querySelector("summary").textContent = `Skipped: ${counts.join(", ")}`;
}

function clear() {
  for (const id of ["found", "guesses", "skipped"]) byId(id).hidden = true;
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
