"""The review page's edits: saving, undo, tabs and storage."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers.images import read_pixels
from selenium.webdriver import ActionChains, Keys

pytestmark = pytest.mark.slow

DISABLED_STORAGE_SCRIPT = """Object.defineProperty(window, "localStorage", {
  get() { throw new DOMException("denied", "SecurityError"); },
});"""
FULL_STORAGE_SCRIPT = """Storage.prototype.setItem = () => {
  throw new DOMException("full", "QuotaExceededError");
};"""


def read_saved_edits(page):
    return json.loads(page.save_edits().read_text())["photos"]


def wait_for_save_state(page, expected_text):
    page.wait_until(lambda: page.get_text("#save-state") == expected_text)


def test_three_rounds_in_two_tabs_give_files_that_match_previews(page, create_report, apply_edits):
    names = ["a.png", "b.png", "c.png"]
    create_report(names, "--saturation", 1.1)
    unedited_bytes = Path("enhanced/a.png").read_bytes()
    page.load_report()
    first_tab, second_tab = page.open_second_tab()

    def assert_files_match_previews():
        for tab in (first_tab, second_tab):
            page.switch_tab(tab)
            wait_for_save_state(page, "All changes saved")
            page.open_item(names[0])
            for name in names:
                assert np.abs(page.read_preview() - read_pixels(f"enhanced/{name}")).mean() < 3
                page.press_keys(Keys.RIGHT)
            page.click_element("#close")

    page.edit_item("a.png", strength=0.8, exposure=-0.5, contrast=1.2, warmth=0.6)
    page.switch_tab(first_tab)
    page.edit_item("b.png", exposure=0.7)
    wait_for_save_state(page, "2 unsaved changes")
    assert apply_edits() == ["a.png", "b.png"]
    assert_files_match_previews()

    page.open_item("a.png")
    page.click_element("#reset")
    page.edit_item("c.png", tint=-0.8)
    assert apply_edits() == ["a.png", "c.png"]
    assert_files_match_previews()
    assert Path("enhanced/a.png").read_bytes() == unedited_bytes

    page.open_item("c.png")
    page.click_element("#original")
    page.click_element("#close")
    page.switch_tab(first_tab)
    page.edit_item("b.png", saturation=0.3)
    wait_for_save_state(page, "2 unsaved changes")
    assert apply_edits() == ["b.png", "c.png"]
    assert_files_match_previews()

    page.reload_report()
    assert page.get_text("#save-state") == "All edits applied"
    assert not page.find_element("#save").is_enabled()


def test_reset_without_reload_undoes_applied_edit(page, create_report, apply_edits):
    create_report(["a.png"])
    unedited_bytes = Path("enhanced/a.png").read_bytes()
    page.load_report()
    page.edit_item("a.png", exposure=1)
    assert apply_edits() == ["a.png"]
    page.open_item("a.png")
    page.click_element("#reset")
    page.reload_report()  # the new page has the edit as applied, and must keep the reset
    assert apply_edits() == ["a.png"]
    assert Path("enhanced/a.png").read_bytes() == unedited_bytes


def test_reload_keeps_edits_of_both_tabs(page, create_report):
    create_report(["a.png", "b.png"])
    page.load_report()
    first_tab, second_tab = page.open_second_tab()
    page.switch_tab(first_tab)
    page.edit_item("a.png", exposure=1)
    page.switch_tab(second_tab)
    page.edit_item("b.png", tint=0.5)
    page.switch_tab(first_tab)
    page.reload_report()
    wait_for_save_state(page, "2 unsaved changes")
    assert read_saved_edits(page) == {"a.png": {"exposure": 1}, "b.png": {"tint": 0.5}}


def test_edits_do_not_attach_to_other_images_with_same_names(page, create_report, apply_edits):
    create_report(["a.png", "b.png"])
    page.load_report()
    page.edit_item("a.png", exposure=1)
    apply_edits()
    page.edit_item("b.png", tint=0.5)
    shutil.move("enhanced", "first-dive")
    create_report(["a.png", "b.png"], first_seed=10)
    page.reload_report()
    assert page.get_text("#save-state") == "No edits"
    assert page.get_texts(".command") == []


def test_edit_follows_content_to_new_name_and_spares_copy(page, create_report, run_enhance):
    create_report(["a.png"])
    page.load_report()
    page.edit_item("a.png", exposure=1)
    Path("dive/a.png").rename("dive/renamed.png")
    shutil.copy("dive/renamed.png", "dive/second-copy.png")
    run_enhance("dive", "--report")
    page.reload_report()
    edits_file = json.loads(page.save_edits().read_text())
    assert edits_file["format"] == 2
    assert edits_file["photos"] == {"renamed.png": {"exposure": 1}}
    assert list(edits_file["contents"]) == ["renamed.png"]


def test_page_follows_edit_from_another_edits_file(page, create_report, apply_edits, run_enhance):
    create_report(["a.png"])
    page.load_report()
    page.edit_item("a.png", exposure=1)
    apply_edits()
    page.reload_report()
    edits_file = {"kind": "uie edits", "format": 1, "photos": {"a.png": {"exposure": -1}}}
    Path("edits.json").write_text(json.dumps(edits_file))
    run_enhance("dive", "--report", "--edits", "edits.json")
    page.reload_report()
    assert page.get_text("#save-state") == "All edits applied"
    page.open_item("a.png")
    assert page.get_slider_value("exposure") == -1


def test_change_after_saving_is_marked_unsaved_and_hides_command(page, create_report):
    create_report(["a.png"])
    page.load_report()
    page.edit_item("a.png", exposure=1)
    assert page.get_badges("a.png")[:2] == ["Edited", "Unsaved"]
    edits_path = page.save_edits()
    assert page.get_badges("a.png")[:2] == ["Edited", "Saved"]
    assert page.get_texts("#save, #save-state") == ["Save again", "All changes saved"]
    assert page.get_text(".command").endswith(str(edits_path))

    page.edit_item("a.png", tint=0.5)
    assert page.get_texts("#save, #save-state") == ["Save edits", "1 unsaved change"]
    assert page.get_texts(".command") == []
    assert page.driver.title == "• uie report"

    page.edit_item("a.png", tint=0)
    page.reload_report()
    assert page.get_text(".command").endswith(str(edits_path))


def test_keep_original_survives_other_options(page, create_report, apply_edits):
    create_report(["a.png"])
    page.load_report()
    page.open_item("a.png")
    page.click_element("#original")
    apply_edits()
    records = create_report(["a.png"], "--warmth", 0.4)
    neutral_values = {"exposure": 0, "warmth": 0, "tint": 0, "contrast": 1, "saturation": 1}
    assert records["dive/a.png"]["edit"] == {"strength": 0, **neutral_values}
    assert np.array_equal(read_pixels("enhanced/a.png"), read_pixels("dive/a.png"))


def test_double_click_on_thumbnail_only_opens_viewer(page, create_report):
    create_report(["a.png"])
    page.load_report()
    page.open_item("a.png")
    boxes = {
        control: page.find_element(control).rect for control in ("#preview", "#warmth", "#original")
    }
    page.click_element("#close")
    button = page.find_element(".card button")
    for control, box in boxes.items():
        # Put the thumbnail where the control will appear, off center so that a slider would move.
        style = f"position: fixed; z-index: 2; left: {box['x']}px; top: {box['y']}px; "
        style += f"width: {box['width'] / 2}px; height: {box['height']}px; overflow: hidden"
        page.run_script("arguments[0].style.cssText = arguments[1]", button, style)
        ActionChains(page.driver, duration=0).double_click(button).perform()
        page.read_preview()
        page.click_element("#close")
        assert page.get_text("#save-state") == "No edits", control


def test_gray_picker_acts_only_after_its_button(page, create_report):
    create_report(["a.png"])
    page.load_report()
    page.open_item("a.png")
    page.set_sliders(warmth=1)
    page.click_element("#preview")
    assert page.get_slider_value("warmth") == 1
    page.click_element("#pick-gray")
    page.click_element("#preview")
    assert np.ptp(page.read_preview()[57:64, 77:84].mean((0, 1))) < 3


def test_undo_and_redo_step_through_every_kind_of_change(page, create_report):
    create_report(["a.png", "b.png"])
    page.load_report()
    page.click_element(".card input", 1)
    page.open_item("a.png")
    drag = ActionChains(page.driver, duration=0).click_and_hold(page.find_element("#warmth"))
    drag.move_by_offset(20, 0).move_by_offset(20, 0).release().perform()
    dragged_warmth = page.get_slider_value("warmth")
    page.click_element("#copy")
    page.press_keys("g")
    page.click_element("#original")
    page.click_element("#reset")

    for _ in range(3):
        page.click_element("#viewer .undo")
    assert page.get_slider_value("warmth") == dragged_warmth > 0
    page.click_element("#close")
    assert page.get_text("#save-state") == "2 unsaved changes"
    ActionChains(page.driver).key_down(Keys.CONTROL).send_keys("zz").key_up(Keys.CONTROL).perform()
    assert page.get_text("#save-state") == "No edits"  # the drag was one step
    assert not page.find_element("header .undo").is_enabled()
    page.click_element("header .redo")
    assert read_saved_edits(page)["a.png"] == {"warmth": dragged_warmth}


def test_copy_affects_only_visible_selection(page, create_report):
    create_report(["source.png", "reef.png", "wreck.png", "wreck-hidden.png"])
    page.load_report()
    page.click_element('[aria-label="Select reef.png"]')
    page.open_item("source.png")
    page.set_sliders(exposure=1)
    page.click_element("#copy")
    assert not page.find_element("#copy").is_enabled()
    page.click_element("#close")

    page.click_element('[aria-label="Select wreck-hidden.png"]')
    page.find_element("#filter").send_keys("k.png")
    page.open_item("wreck.png")
    page.set_sliders(tint=0.5)
    page.press_keys("s")
    page.click_element("#copy")
    assert read_saved_edits(page) == {
        "source.png": {"exposure": 1},
        "reef.png": {"exposure": 1},
        "wreck.png": {"tint": 0.5},
    }


@pytest.mark.parametrize(
    "script", [DISABLED_STORAGE_SCRIPT, FULL_STORAGE_SCRIPT], ids=["disabled", "full"]
)
def test_page_without_storage_warns_and_saves(page, create_report, script):
    create_report(["a.png"])
    page.inject_script(script)
    page.load_report()
    page.edit_item("a.png", exposure=1)
    assert "Save your edits before" in page.get_text("#storage-warning")
    assert read_saved_edits(page) == {"a.png": {"exposure": 1}}
    assert "--edits" in page.get_text(".command")
