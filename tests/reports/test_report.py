import json

import pytest

from qanet_plugin.data.formats.predictions import Predicted
from qanet_plugin.metrics.answer_scores import outcome
from qanet_plugin.reports.error_kinds import absent_specifiers, kind_of, plain_words
from qanet_plugin.reports.page import _threshold_text
from qanet_plugin.reports.systems import System
from qanet_reader.text.examples import Answer, Example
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


@pytest.fixture
def report(tmp_path, allennlp, browser):
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on(
        "request",
        lambda request: (
            request.url.partition("#")[0].endswith("report.html") or problems.append(request.url)
        ),
    )

    def show(cases, passage=PASSAGE, baseline=None, **more):
        data = write_lines(
            tmp_path / "data.jsonl", [flat(i, q, passage, gold) for i, q, gold, _ in cases]
        )
        lines = [
            {"id": i, "answer": a, "no_answer_probability": 0.2 if a else 0.9, **more}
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


def follow(page, link):
    page.click(link)
    page.evaluate("new Promise((done) => setTimeout(done, 50))")  # After the hashchange event.


def test_errors_are_sorted_into_kinds(report):
    page = report(CASES)
    for kind in ("correct", "unanswerable", "abstained", "long", "short", "place"):
        follow(page, f"[data-filter={kind}]")
        assert shown(page) == [question for name, question, _, _ in CASES if name.startswith(kind)]
    follow(page, "[data-filter=absent]")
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
    tile = page.locator(".tiles .card").first.inner_text()
    assert "Baseline 14.3" in tile
    assert "Not significant" in tile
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


def test_a_link_a_reload_and_back_show_the_same_list(report):
    page, seen = report(CASES), []

    def state():
        return page.input_value("#search"), page.input_value("#filter"), shown(page)

    for step in (
        lambda: page.select_option("#filter", "unanswerable"),
        lambda: page.type("#search", "neptune who"),
        lambda: follow(page, "article a"),
        lambda: follow(page, "[data-filter=long]"),
    ):
        step()
        seen.append((page.url, state()))
    assert [len(questions) for _, (_, _, questions) in seen] == [2, 1, 1, 1]
    for _, expected in seen[-2::-1]:
        page.go_back()
        page.wait_for_timeout(50)
        assert state() == expected
    for address, expected in seen:
        page.goto(address)
        page.reload()
        assert state() == expected


def test_search_takes_words_in_any_order_without_accents_or_dashes_and_marks_them(report):
    cases = [(n, f"Question {n}?", "1781", "1781") for n in range(120)]
    page = report([*cases, ("x", "Was Andr\xe9 an Anglo\u2013Saxon?", None, "")])
    page.click("#more")
    assert page.evaluate("document.activeElement.innerText").startswith("Question 50?")
    page.fill("#search", "anglo-saxon ANDRE march")
    found = page.locator("article mark.found").all_text_contents()
    assert found == ["Andr\xe9", "Anglo", "Saxon", "March"]
    page.fill("#search", "question")
    page.evaluate("scrollTo(0, 1e6)")
    page.keyboard.type(" 1")
    assert 0 < page.locator("article").first.bounding_box()["y"] < 300


def test_a_range_of_years_is_too_long_for_one_year(report):
    page = report([(1, "When?", "1115", "1115\u20131234")], "It lasted 1115\u20131234.")
    assert "Span too long" in page.inner_text("article")


def test_a_span_is_compared_with_the_gold_answer_that_gave_its_score():
    context = "in the old town of Bath today"
    golds = (Answer(context, 0), Answer("town of Bath", 11))
    scored = outcome("old town of Bath", [gold.text for gold in golds])
    assert (
        kind_of(Example(1, "?", (context,), golds), Predicted("old town of Bath"), scored) == "long"
    )


def test_accents_and_plurals_are_in_the_passage():
    words = plain_words(
        "Temüjin met a Norman, the Allies, 1,200 U.S. troops and Ørsted in the 1990s."
    )
    question = "Did Temujin see Normans, an Ally, 1200 US men, Orsted or Kublai in 1990?"
    assert absent_specifiers(question, words) == ["Kublai", "1990"]


def test_the_threshold_chart_shows_only_what_is_known(report):
    page = report(CASES)
    card = page.locator(".card", has_text="F1 against the threshold")
    assert "Higher thresholds are not drawn" in card.inner_text()
    assert "in use is about 0.550" in card.inner_text()
    page.locator("#threshold").hover(position={"x": 450, "y": 50})
    assert page.inner_text("#readout") == f"F1 {100 * (1 + 0.5 + 2 / 3) / 7:.1f} at 0.870"
    page.evaluate("scrollTo(0, 0)")
    for _ in range(7):
        page.press("#threshold", "ArrowLeft")
    assert page.inner_text("#readout").endswith(" at 0.800")
    assert page.locator("#readout").bounding_box()["y"] < page.viewport_size["height"]


def test_a_tokenizers_spacing_keeps_its_mark(report):
    page = report([(1, "How many?", "30,000", "30 , 000")], "It has 30,000 rooms.")
    assert page.locator("article mark.predicted").all_text_contents() == ["30,000"]
    assert "Right span, other spacing" in page.inner_text("article")


def test_a_reload_keeps_the_place_and_a_search_without_results_says_so(report):
    page = report([(n, f"Question {n}?", "1781", "1781") for n in range(120)])
    page.click("#more")
    page.locator("article").nth(70).scroll_into_view_if_needed()
    top = page.evaluate("scrollY")
    page.reload()
    assert (page.evaluate("scrollY"), page.is_visible("#nothing")) == (top, False)
    page.fill("#search", "quagga")
    assert page.is_visible("#nothing")


def test_with_candidates_the_whole_chart_is_known(report):
    page = report(CASES[3:4], candidates=[{"answer": "William Herschel"}])
    assert "The best is 100.0, at 1.000" in page.inner_text("body")


def test_an_error_line_is_wrong_and_counted(report, tmp_path, allennlp):
    page = report(CASES[1:2], error="broken JSON")
    assert page.locator("tr", has_text="the line is an error").inner_text().split()[-2] == "1"
    assert "Predicted: (error: broken JSON)" in page.inner_text("article")
    files = (tmp_path / "data.jsonl", tmp_path / "<i>.jsonl")
    metrics = json.loads(allennlp("squad-score", *files, "--export", tmp_path))
    assert [metrics[key] for key in ("errors", "f1", "avna", "best_f1")] == [1, 0, 0, 0]
    assert json.loads(allennlp("squad-score", files[0], tmp_path / "predictions.json"))["f1"] == 0


def test_a_year_does_not_match_ids_but_a_whole_id_does(report):
    page = report([("ab1846cd99", "Who?", None, ""), (1846, "Why?", None, ""), CASES[1]])
    for query, expected in (("1846", CASES[1][1]), ("ab1846cd99", "Who?"), ("id 1846", "Why?")):
        page.fill("#search", query)
        assert shown(page) == [expected]


def test_back_returns_to_the_place_and_a_link_works_twice(report):
    page = report([(n, f"Question {n}?", "1781", "1781") for n in range(120)])
    for _ in range(2):
        page.evaluate("scrollTo(0, 0)")
        follow(page, "[data-filter=correct]")
        assert page.locator("#questions").bounding_box()["y"] < 50
    page.click("#more")
    (link := page.locator("article a").nth(70)).scroll_into_view_if_needed()
    top = page.evaluate("scrollY")
    link.press("Enter")
    assert page.evaluate("document.activeElement.id") == "questions"
    page.go_back()
    page.wait_for_timeout(50)
    assert page.evaluate("[scrollY, document.activeElement.innerText]") == [top, "id 70"]


def test_a_touch_reads_the_chart_and_a_threshold_near_one_keeps_its_digits(report):
    page = report(CASES[:1], no_answer_probability=0.99998)
    page.dispatch_event("#threshold", "pointerdown", {"clientX": 0, "pointerType": "touch"})
    assert page.inner_text("#readout") == "F1 0.0 at 0.000"
    assert _threshold_text(0.99998) == "0.999980"


def test_an_answer_in_lower_case_is_found_in_its_passage(report):
    assert "Span too short" in report([(1, "Who?", "William Herschel", "herschel")]).inner_text(
        "article"
    )


def test_two_runs_of_one_name_are_told_apart(tmp_path):
    paths = [tmp_path / run / "out/answers.jsonl" for run in ("a", "b")]
    for path in paths:
        path.parent.mkdir(parents=True)
        write_lines(path, [{"id": 1, "answer": ""}])
    assert (
        System.read(paths[0], [Example(1, "?", ("x",), ())], paths[1]).name == "a/out/answers.jsonl"
    )
