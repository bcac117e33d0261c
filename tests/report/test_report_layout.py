"""The report on a phone, on paper and with the keyboard."""

import numpy as np
import pypdfium2
import pytest
from browsing import PHONE, cells, from_counts, hidden_sideways, search
from playwright.sync_api import expect


def test_on_a_phone_no_column_hides_without_a_sign(visit, evaluated, sectors):
    page = visit(evaluated, PHONE)
    search(page, "cafe")
    page.click("#partners .n a")
    assert hidden_sideways(page) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
    page = visit(sectors[0], PHONE)
    expect(page.locator("#matrix .hint")).to_be_visible()
    page.set_viewport_size({"width": 1280, "height": 800})
    expect(page.locator("#matrix .hint")).to_be_hidden()


def test_printed_on_a4_a_matrix_keeps_its_columns_and_shading(visit, sectors):
    page = visit(sectors[0])
    last_row = " ".join(filter(None, cells(page, "#matrix")[-1]))
    printed = pypdfium2.PdfDocument(page.pdf(format="A4", print_background=False))
    texts = [" ".join(sheet.get_textpage().get_text_bounded().split()) for sheet in printed]
    (place,) = (
        n for n, text in enumerate(texts) if last_row in text and "Confusion matrix" in text
    )
    assert " ".join(map(str, range(11, 35))) in texts[place]
    assert "Errors 0" in texts[place]
    red, _, blue = np.asarray(printed[place].render().to_pil().convert("RGB"), int).T
    assert (red - blue > 30).mean() > 0.1


@pytest.mark.parametrize("class_count", [10, 24])
def test_on_a_phone_long_counts_stay_apart_and_headings_pass_behind_the_corner(
    visit, run, class_count
):
    codes = [f"c{n:03}" for n in range(class_count)]
    page = visit(from_counts(run, {(a, b): 8888 for a in codes for b in codes}), PHONE)
    gaps, size = page.eval_on_selector(
        "#matrix tbody tr",
        """row => {
            const figures = [...row.querySelectorAll(".long")];
            const boxes = figures.map(figure => figure.getBoundingClientRect());
            const gaps = boxes.slice(1).map((box, n) => box.left - boxes[n].right);
            return [gaps, parseFloat(getComputedStyle(figures[0]).fontSize)];
        }""",
    )
    assert min(gaps) >= 8
    assert size >= 11
    corner = page.locator("#matrix .corner")
    corner.scroll_into_view_if_needed()
    area = corner.bounding_box()
    area["width"] -= 1  # The last pixel is shared with the first column.
    before = page.screenshot(clip=area)
    page.eval_on_selector("#matrix .scroll", "frame => frame.scrollLeft = 70")
    assert page.screenshot(clip=area) == before


def focused_cell(page):
    return page.evaluate("""() => {
        const cell = document.activeElement.closest("#matrix td, #matrix th");
        return cell && [cell.parentElement.rowIndex, cell.cellIndex];
    }""")


def test_a_matrix_is_one_stop_for_tab_and_arrows_move_in_it(visit, sectors):
    page = visit(sectors[0], PHONE)
    page.focus("input[name=measure]:checked")
    for key, cell in [
        ("Tab", [1, 0]),
        ("ArrowUp", [1, 0]),
        ("ArrowRight", [1, 1]),
        ("ArrowDown", [2, 1]),
        ("PageDown", [24, 1]),
        ("PageUp", [1, 1]),
        ("End", [1, 24]),
        ("Tab", None),
        ("Shift+Tab", [1, 24]),
        ("Shift+Tab", None),
        ("Tab", [1, 24]),
        ("Enter", None),
        ("Shift+Tab", [1, 24]),
        *(("ArrowLeft", [1, column]) for column in range(23, 10, -1)),
    ]:
        page.keyboard.press(key)
        assert focused_cell(page) == cell, key
    assert page.locator("#cell h3 b").all_inner_texts() == ["11", "34"]
    corner = page.locator("#matrix .corner").bounding_box()
    assert page.locator(":focus").bounding_box()["x"] >= corner["x"] + corner["width"] - 1


def test_a_control_keeps_the_focus_when_its_panel_is_drawn_again(visit, sectors):
    page = visit(sectors[0])
    page.focus("input[name=measure]:checked")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    assert page.input_value("input:checked:focus") == "Belief"
    page.focus("#pair-list button:text('Belief')")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    assert page.inner_text("[aria-sort=ascending] :focus") == "Belief"
