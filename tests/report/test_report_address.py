"""The address holds the whole view, so Back, a reload and a bookmark all give it."""

from playwright.sync_api import expect


def shown(page):
    """All the text on the page, and the state of its controls."""
    return page.inner_text("main"), page.eval_on_selector_all(
        "#search, #classifier, input:checked", "controls => controls.map(control => control.value)"
    )


def test_back_and_reload_give_each_view_again(visit, evaluated):
    page = visit(evaluated)
    steps = [
        lambda: page.select_option("#classifier", index=1),
        lambda: page.click("#matrix label:text('whole code')"),
        lambda: page.click("#matrix label:text('Belief')"),
        lambda: page.click("#code-lists button:text('Precision')"),
        lambda: page.click("#code-lists button:text('Precision')"),
        lambda: page.click("#code-lists button:text('Show more')"),
        lambda: page.click("#pair-list label"),
        lambda: page.click("#part label:not(:has(:checked))"),
        lambda: page.click("#pair-list td.n a"),
        lambda: page.click("#cell h3 a"),
    ]
    views = [shown(page)]
    for step in steps:
        step()
        assert shown(page) not in views
        views.append(shown(page))
        page.reload()
        assert shown(page) == views[-1]
    for view in reversed(views[:-1]):
        page.go_back()
        assert shown(page) == view


def test_back_leads_from_a_search_result_to_the_search(visit, sectors):
    page = visit(sectors[0])
    entries = page.evaluate("history.length")
    page.locator("#search").press_sequentially("342")
    assert page.evaluate("history.length") == entries
    view = shown(page)
    page.click("#matches a")
    assert (page.inner_text("#profile h3"), page.inner_text("#matches")) == ("342", "")
    page.go_back()
    assert shown(page) == view


def test_a_contents_link_keeps_the_view_and_back_returns_to_the_place(visit, sectors):
    page = visit(sectors[0])
    page.click("#pair-list label:text('sector')")
    view = shown(page)
    page.click("nav a:text('The most confused pairs')")
    assert shown(page) == view
    page.mouse.wheel(0, 50)
    page.wait_for_function("() => document.querySelector('#pairs').getBoundingClientRect().y < -30")
    position = page.evaluate("scrollY")
    page.click("#pair-list td.wide a")
    expect(page.locator("#profile h3")).to_be_in_viewport()
    for come_back in page.go_back, page.reload:
        come_back()
        assert shown(page) == view
        page.wait_for_function("y => Math.abs(scrollY - y) < 10", arg=position)


def test_a_copied_link_opens_the_same_view_at_its_place(visit, evaluated):
    page = visit(evaluated)
    page.select_option("#classifier", index=1)
    page.click("#pair-list td.wide a")
    view, address = shown(page), page.get_attribute("nav a:text('Subclasses')", "href")
    page = visit(evaluated, address=address)
    assert shown(page) == view
    expect(page.locator("#subclasses h2")).to_be_in_viewport()


def test_unknown_values_give_the_defaults(visit, evaluated):
    view = shown(visit(evaluated))
    keys = "classifier", "code", "level", "label", "at", "measure", "pairs-order", "pairs-rows"
    address = "#" + "&".join(f"{key}=%E0<b>" for key in (*keys, "place"))
    assert shown(visit(evaluated, address=address)) == view
