import shutil

import pytest

from tests.support import flat, write_lines

playwright = pytest.importorskip("playwright.sync_api")

PASSAGE = "😀😀 Uranus was found in March 1781 by William Herschel."
MARKUP = '</script><img src=x onerror="window.hacked=1"><b>bold</b> & {{ 7*7 }} <!--'
# id, question, gold, predicted
CASES = [
    ("correct", "When?", "March 1781", "March 1781"),
    ("unanswerable", "Who found Neptune in 1846?", None, "Herschel"),
    ("unanswerable too", "Why was Uranus found?", None, "Herschel"),
    ("abstained", "Who?", "William Herschel", ""),
    ("long", "Which year?", "1781", "in March 1781"),
    ("short", "Whose find?", "William Herschel", "Herschel"),
    ("place", "What?", "Uranus", "1781"),
]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def report(tmp_path, allennlp, browser):
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on(
        "request",
        lambda request: request.url.endswith("report.html") or problems.append(request.url),
    )

    def show(cases, passage=PASSAGE, baseline=None):
        data = write_lines(
            tmp_path / "data.jsonl", [flat(i, q, passage, gold) for i, q, gold, _ in cases]
        )
        lines = [
            {"id": i, "answer": a, "no_answer_probability": 0.2 if a else 0.9}
            for i, _, _, a in cases
        ]
        files = [write_lines(tmp_path / "<i>.jsonl", lines)]
        if baseline:
            files.append(write_lines(tmp_path / "baseline.json", [baseline]))
        allennlp("squad-report", data, *files, "--output-file", tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield show
    page.close()
    assert problems == []


def shown(page):
    return page.locator("article .question").all_inner_texts()


def test_errors_are_sorted_into_kinds(report):
    page = report(CASES)
    for kind in ("correct", "unanswerable", "abstained", "long", "short", "place"):
        page.click(f"[data-filter={kind}]")
        assert shown(page) == [question for name, question, _, _ in CASES if name.startswith(kind)]
    page.click("[data-filter=absent]")
    assert "Not in the passage: Neptune, 1846" in page.inner_text("article")
    assert len(shown(page)) == 1


def test_the_headline_charts_and_groups_are_shown(report):
    page = report(CASES)
    f1 = 100 * (1 + 0.5 + 2 / 3) / 7
    assert page.locator(".figure").all_inner_texts()[:2] == [f"{100 / 7:.1f}", f"{f1:.1f}"]
    assert page.locator("svg polyline").count() == 2
    assert page.locator("tr", has_text="when").inner_text().split() == [
        "when",
        "1",
        "100.0",
        "100.0",
    ]
    assert page.locator("tr", has_text="2 words").inner_text().split()[2:] == ["3", "55.6", "33.3"]


def test_search_finds_a_question_and_both_spans_are_highlighted_after_emoji(report):
    page = report(CASES)
    page.fill("#search", "which YEAR")
    assert shown(page) == ["Which year?"]
    assert "".join(page.locator("article mark.predicted").all_text_contents()) == "in March 1781"
    assert page.locator("article mark.gold").all_text_contents() == ["1781"]


def test_a_second_file_shows_what_got_better_and_worse(report):
    baseline = {name: answer for name, _, _, answer in CASES} | {"correct": "", "place": "Uranus"}
    page = report(CASES, baseline=baseline)
    for change, expected in (("better", ["When?"]), ("worse", ["What?"])):
        page.select_option("#filter", change)
        assert shown(page) == expected
    assert "Baseline: Uranus" in page.inner_text("article")


def test_markup_stays_text(report):
    page = report([(MARKUP, MARKUP, "<b>bold</b>", "<img src=x")], passage=MARKUP)
    assert page.text_content(".passage") == page.text_content(".question") == MARKUP
    assert page.inner_text("h1").endswith("<i>.jsonl")
    assert page.locator("img, b, i").count() == 0
    assert page.evaluate("window.hacked") is None


def test_a_large_report_draws_one_page_at_a_time_and_folds_long_passages(report):
    passage = "Filler. " * 400 + PASSAGE
    page = report([(n, f"Question {n}?", "1781", "1781") for n in range(12_000)], passage)
    assert (len(shown(page)), page.inner_text("#count")) == (50, "12,000 of 12,000")
    page.click("#more")
    assert len(shown(page)) == 100
    page.fill("#search", "Question 11999?")
    page.click("article .passage button")
    assert page.text_content("article .passage") == passage
