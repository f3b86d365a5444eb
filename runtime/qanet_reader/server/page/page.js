// Documents reach the page through textContent alone, so they stay text.
"use strict";

const form = document.querySelector("form");
const byId = (id) => document.getElementById(id);
const percent = (p) => (p < 0.005 ? "under 1%" : p > 0.995 ? "over 99%" : `${Math.round(100 * p)}%`);
let latest = 0;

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

function excerptOf(span, passage) {
  if (span.excerpt) return span.excerpt;
  const points = Array.from(passage); // Offsets count code points, and JavaScript does not.
  return ["", points.slice(0, span.start).join(""), span.answer, points.slice(span.end).join(""), ""];
}

function highlight(span, passage, chosen) {
  const [earlier, before, answer, after, later] = excerptOf(span, passage);
  const box = byId("excerpt");
  const mark = element("mark", answer);
  box.replaceChildren(element("span", earlier, "around"), before, mark, after, element("span", later, "around"));
  box.scrollTop = mark.offsetTop - box.clientHeight / 2;
  byId("place").textContent = placeOf(span);
  for (const button of byId("candidates").querySelectorAll("button")) {
    button.setAttribute("aria-pressed", button === chosen);
  }
}

function show(result, passage) {
  const [best] = result.candidates;
  const cut = result.question_truncated ? " Only the end of the question was read." : "";
  if (result.answer) {
    say(result.answer, `Probability ${percent(result.score)}.${cut}`);
  } else {
    const guess = best ? `The best guess is \u201c${best.answer}\u201d.` : "No text matches the question.";
    say("No answer", `Probability ${percent(result.no_answer_probability)}. ${guess}${cut}`);
  }
  byId("found").hidden = !best;
  byId("found").className = result.answer ? "" : "declined";
  byId("candidates").replaceChildren();
  for (const span of result.candidates) {
    if (span !== best && !/[\p{L}\p{N}]/u.test(span.answer)) continue;
    const button = element("button", "");
    const where = span.file ? `${placeOf(span)} \u00b7 ` : "";
    button.append(element("span", span.answer), element("small", where + percent(span.score)));
    button.addEventListener("click", () => highlight(span, passage, button));
    byId("candidates").appendChild(element("li", "")).append(button);
    if (span === best) highlight(span, passage, button);
  }
}

async function ask(event) {
  event.preventDefault();
  const own = ++latest;
  const context = form.source.value === "passage" ? byId("passage").value : undefined;
  const body = JSON.stringify({ question: byId("question").value, context, top_k: 4, distinct: true });
  byId("found").hidden = true;
  say("", "Reading\u2026");
  const result = await fetch("answer", { method: "POST", headers: { "Content-Type": "application/json" }, body })
    .then((response) => response.json())
    .catch(() => ({ error: "The server does not answer. Is it still running?" }));
  if (own !== latest) return;
  if (result.error) say("That did not work", result.error);
  else show(result, context);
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
});
