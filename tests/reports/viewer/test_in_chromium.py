import os

import pytest

from support.browser import accessibility_findings, chromium, opened, scrolls_sideways
from support.cli import COUNTING_HARNESS, counting_files
from support.viewer import viewing

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def press(page, key):
    """A key that leads to another page."""
    with page.expect_navigation():
        page.keyboard.press(key)


def test_from_the_first_page_to_a_lost_tasks_conversation_and_a_label(browser, shop, tmp_path):
    project = shop.copy(tmp_path)
    with viewing(project) as viewer, opened(browser, viewer.url) as page:
        page.click("#verdicts a.row")
        with page.expect_navigation():
            page.click("#tasks a.row")
        assert page.inner_text(".heading .badge") == "lost"
        assert "status != 'cancelled'" in page.locator(".conversation .call").last.inner_text()
        left, right = page.locator(".trial").all()
        assert left.bounding_box()["y"] == right.bounding_box()["y"]
        receipt = right.locator("[name=receipt]").input_value()
        page.keyboard.press("p")
        page.wait_for_selector("text=The verifier disagrees")
        page.keyboard.type("nfair enough")
        with page.expect_response(lambda response: response.request.method == "POST"):
            page.keyboard.press("Enter")
        press(page, "l")
        assert "fair enough" in page.inner_text("#labels")
    [label] = project.json("label")["disagreements"]
    assert (label["receipt"], label["label"], label["note"]) == (receipt, "pass", "fair enough")
    assert project.json("verify")["ok"]


def test_the_keyboard_alone_reads_the_failures(browser, shop):
    with viewing(shop) as viewer, opened(browser, viewer.url) as page:
        page.keyboard.press("j")
        press(page, "Enter")
        press(page, "3")
        page.keyboard.type("/revenue")
        press(page, "Enter")
        names = page.locator("#rows .name").all_inner_texts()
        assert page.inner_text("#filters [aria-current]") == f"Won {len(names)}" and len(names) > 1
        page.keyboard.press("j")
        press(page, "Enter")
        press(page, "j")
        assert page.inner_text("h1") == names[1]
        press(page, "u")
        assert page.locator("#rows .name").all_inner_texts() == names
        page.keyboard.type("t?")
        assert page.is_visible("#keys")
        page.reload()
        assert page.evaluate("getComputedStyle(document.documentElement).colorScheme") == "dark"


def test_a_running_judge_advances_without_a_reload(browser, project, tmp_path):
    os.mkfifo(turns := tmp_path / "turns")
    project.env["TURNS"] = str(turns)
    project.write(counting_files(knows=0, harness='env = ["TURNS"]'))
    project.commit("baseline", {"answer.sh": f'read turn <"$TURNS"; {COUNTING_HARNESS}'})
    project.run("start")
    project.commit("know more", {"knows": "60\n"})
    with turns.open("r+b", 0) as allowed, viewing(project) as viewer, opened(browser, viewer.url) as page:
        page.evaluate("window.isFirstLoad = true")
        with project.spawn("judge", "--jobs", 1) as judging:
            try:
                for more, trials in ((2, 2), (4, 6)):
                    allowed.write(b"\n" * more)
                    page.wait_for_selector(f"#done:text-is('{trials}')")
                assert (
                    "3 won, 0 lost" in page.inner_text("#featured") and page.locator(".series.goal").count()
                )
                assert "running · 6 trials" in page.inner_text("#activity")
                assert accessibility_findings(page) == []
            finally:
                allowed.write(b"\n" * 1000)
                judging.communicate()
        page.wait_for_selector("#verdicts .badge.keep")
        assert judging.returncode == 0 and page.evaluate("window.isFirstLoad")


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_every_view_fits_and_is_accessible(browser, shop, tmp_path, width, scheme):
    project = shop.copy(tmp_path)
    with viewing(project) as viewer, opened(browser, viewer.url, width=width, color_scheme=scheme) as page:
        verdict, task = (
            next(one for one in viewer.get().links if part in one) for part in ("/questions/", "/task?")
        )
        receipts = [
            value for name, value in viewer.get(task).attributes if name == "value" and len(value) == 64
        ]
        assert [viewer.label(receipt, "pass").status for receipt in receipts] == [303, 303]
        for view in ("", verdict, task, "runs", "harnesses", "harnesses/H1", "labels"):
            page.goto(viewer.url + view.removeprefix(viewer.root))
            assert not scrolls_sideways(page), view
            assert accessibility_findings(page) == [], view


def test_a_long_output_scrolls_to_what_was_searched_for(browser, project):
    project.write(counting_files(tasks=9)).commit(
        "talk", {"answer.sh": "seq 500; echo 'a (needle)'; seq 500\n"}
    )
    receipt = project.json("run")["tasks"][0]["receipt"]
    with viewing(project) as viewer, opened(browser, viewer.url) as page:
        page.goto(f"{viewer.url}trials/{receipt}")
        page.goto(page.url + "&search=(NEEDLE)")
        [(text, top)] = page.evaluate(
            "[...CSS.highlights.get('search')].map(found => [`${found}`, found.getBoundingClientRect().top])"
        )
        box = page.locator(".trial .long").bounding_box()
        assert text == "(needle)" and box["y"] < top < box["y"] + box["height"] < 900
        assert accessibility_findings(page) == []
