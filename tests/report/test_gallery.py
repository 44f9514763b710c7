"""The review page's grid: order, filters, history and layout."""

from pathlib import Path

import numpy as np
import pytest
from helpers.images import make_green_seabed, save_image
from selenium.webdriver import Keys

from uie_cli import Batch
from uie_cli.report.page import ReportItem, write_report

pytestmark = pytest.mark.slow

LONG_PATH = "2027/" + "a long name for a dive site/" * 4 + "GOPR0001 with a long description.png"
# Returns whether any text of the elements is cut off by an ancestor, or by the viewport's width.
IS_CLIPPED_SCRIPT = """return [...document.querySelectorAll(arguments[0])].some(element => {
  const range = document.createRange();
  range.selectNodeContents(element);
  const text = range.getBoundingClientRect();
  for (let ancestor = element; ancestor !== document.body; ancestor = ancestor.parentElement) {
    const box = ancestor.getBoundingClientRect();
    const clips = getComputedStyle(ancestor).overflow !== "visible";
    if (clips && (text.right > box.right + 1 || text.bottom > box.bottom + 1)) return true;
  }
  return text.right > innerWidth;
})"""


def make_item(name, notes=(), is_unchanged=False):
    return ReportItem([("result", f"enhanced/{name}")], "missing", notes, is_unchanged, {}, name)


def make_items(*names):
    return [make_item(name) for name in names]


def write_page(items, failures=()):
    """Write a report without previews, which needs no image files."""
    write_report(Path("enhanced/report.html"), ["dive"], Batch(), items, failures)


def get_names(page):
    return page.get_texts("#failures strong, .card .path")


def test_names_are_in_natural_order(page):
    write_page(make_items("img10.png", "IMG3.png", "img2.png"), [("x10", "bad"), ("x9", "bad")])
    page.load_report()
    assert get_names(page) == ["x9", "x10", "img2.png", "IMG3.png", "img10.png"]


def test_names_are_not_parsed_as_html(page, run_enhance):
    name = "<img src=x onerror=document.title=1><!--<script> {{js}} #%41&.png"
    save_image(Path("dive", name))
    Path("dive/<b>.jpg").touch()
    run_enhance("dive", "--edges", status=1)
    records = run_enhance("dive", "--report", "--edges", status=1)
    assert records[f"dive/{name}"]["status"] == "skipped"  # only its preview was missing
    page.load_report()
    assert get_names(page) == ["dive/<b>.jpg", name]
    page.open_item(name)
    page.read_preview()
    page.wait_until(lambda: page.find_element("#links img").get_property("naturalWidth"))
    assert page.driver.title == "uie report"


def test_order_sorts_by_amount_of_change(page, run_enhance):
    save_image(Path("dive/cast.png"), make_green_seabed(160, 120))
    save_image(Path("dive/flat.png"), np.full((120, 160, 3), 128, np.uint8))
    run_enhance("dive", "--report")
    page.load_report()
    page.select_option("#order", "Least changed first")
    assert get_names(page) == ["flat.png", "cast.png"]
    page.select_option("#order", "Most changed first")
    assert get_names(page) == ["cast.png", "flat.png"]


def test_category_filters_items(page):
    items = [make_item("note", ["a note"]), make_item("air", is_unchanged=True), make_item("edit")]
    write_page(items, [("broken", "bad")])
    page.load_report()
    page.edit_item("edit", exposure=1)
    for label, expected_name in {
        "Failed": "broken",
        "Left unchanged": "air",
        "With notes": "note",
        "Edited": "edit",
        "Unsaved": "edit",
    }.items():
        page.select_option("#category", label)
        assert get_names(page) == [expected_name]


def test_filter_without_match_says_so(page):
    write_page(make_items("a.png"))
    page.load_report()
    assert page.get_texts("#no-match") == []
    page.find_element("#filter").send_keys("zebra")
    assert "No file matches" in page.get_text("#no-match")
    page.click_element("#clear-filters")
    assert get_names(page) == ["a.png"]


def test_back_closes_viewer_and_restores_filters(page):
    write_page(make_items("reef1.png", "reef2.png", "wreck.png"))
    Path("other.html").write_text("another page")
    page.load_report()
    # An unload handler disables the back/forward cache, so that Back loads the page again.
    page.run_script("addEventListener('unload', () => {})")
    page.find_element("#filter").send_keys("reef")
    page.open_item("reef1.png")
    page.press_keys(Keys.RIGHT)
    page.driver.back()
    page.wait_until(lambda: not page.get_texts("#viewer"))
    assert get_names(page) == ["reef1.png", "reef2.png"]

    page.driver.get(Path("other.html").absolute().as_uri())
    page.driver.back()
    assert page.find_element("#filter").get_property("value") == "reef"
    assert get_names(page) == ["reef1.png", "reef2.png"]

    page.open_item("reef2.png")
    page.reload_report()
    assert page.get_text("#name") == "reef2.png"
    page.press_keys(Keys.ESCAPE)
    assert get_names(page) == ["reef1.png", "reef2.png"]


def test_long_list_grows_on_request_and_shows_whole_selection(page):
    write_page(make_items(*(f"{index}.png" for index in range(250))))
    page.load_report()
    assert len(get_names(page)) == 120
    page.click_element("#show-more")
    assert len(get_names(page)) == 240
    page.click_element("#select-all")
    assert len(page.get_texts(".card input:checked")) == 250


def test_phone_shows_whole_file_names_and_error_messages(page):
    message = "cut short or damaged: the decoder stopped at byte 123456; copy the file again"
    failures = [(f"/media/card/{LONG_PATH}{index}", message) for index in range(3)]
    write_page(make_items(LONG_PATH), failures)
    with page.load_in_phone_viewport():
        assert len(page.get_texts("#failures li")) == 3
        assert not page.run_script(IS_CLIPPED_SCRIPT, "#failures li, .card .filename")
        assert page.run_script("return document.documentElement.scrollWidth") <= 375
        page.open_item(LONG_PATH)
        assert not page.run_script(IS_CLIPPED_SCRIPT, "#name .filename")
        assert page.find_element("#viewer").get_property("scrollWidth") <= 375
