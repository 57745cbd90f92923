"""The status page over prepared reports. test_stack.py has it on a running daemon."""

import threading
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import urlencode

import pytest
from werkzeug.serving import make_server

from cpsmon.outputs.pages.timeline import MOST_COLUMNS, Timeline
from cpsmon.outputs.views import Health, Moment
from tests.outputs.browser import click, complaints, requests_made, resize, text_of
from tests.outputs.scenes import CLASS, FEATURE, HOSTILE, Shown, grown
from tests.support.plant import Plant, pump, silent
from tests.support.waiting import wait_for

ITS_PAGE = "?" + urlencode({"fleet": "plant", "subsystem": HOSTILE})


@contextmanager
def served(shown):
    server = make_server("127.0.0.1", 0, shown.app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02]).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}/"
    finally:
        server.shutdown()


def test_the_drifter_comes_first_and_one_click_says_why(browser, plant):
    with served(Shown(plant.reports, plant.alerts)) as url:
        browser.get(url)
        assert text_of(browser, "h1") == [f"Subsystem {HOSTILE} is drifting"]
        assert text_of(browser, ".subsystems tbody th") == [HOSTILE, "p1", "p2", "p3", "p4"]
        assert text_of(browser, ".subsystems .badge") == ["drifting", "ok", "ok", "ok", "ok"]
        assert f"{HOSTILE}\n\ndrifting" in text_of(browser, "#coalitions dd")
        assert len(text_of(browser, ".heat td[class]")) == 5 * 4
        assert not text_of(browser, "img, iframe, main script")

        click(browser, ".subsystems a")
        assert text_of(browser, "h1") == [f"Subsystem {HOSTILE}"]
        (page,), part = text_of(browser, "main"), plant.report.subsystems[HOSTILE]
        assert FEATURE in page and CLASS in page and "hum stuck" in page
        assert text_of(browser, ".firing .evidence li") == list(part.explanation.evidence)
        assert text_of(browser, ".halves .where") == [rule.where for rule in part.rules]
        assert not text_of(browser, "img, iframe, main script")
        assert (requests_made(browser), complaints(browser)) == ({url, url + ITS_PAGE}, [])


@pytest.mark.parametrize("size", [5, 12, 200])
def test_it_fits_a_phone_and_the_drifter_is_on_the_first_screen(browser, plant, size):
    resize(browser, 360, 640)
    with served(Shown([grown(plant.report, size)], plant.alerts)) as url:
        for query in (ITS_PAGE, ""):
            browser.get(url + query)
            assert browser.execute_script("""
                document.querySelectorAll("details").forEach((each) => (each.open = true));
                const page = document.documentElement;
                const title = document.querySelector("h1").getBoundingClientRect();
                return [page.scrollWidth - page.clientWidth, title.bottom < innerHeight];
            """) == [0, True]
        listed = text_of(browser, ".subsystems tbody th")
        assert (listed[0], len(listed)) == (HOSTILE, size)


def test_a_refresh_keeps_what_was_opened_and_a_dead_daemon_is_announced(browser, plant):
    shown = Shown(plant.reports, plant.alerts, token="s3cret")
    with served(shown) as url:
        browser.get(url.replace("//", "//anyone:s3cret@"))
        click(browser, ".past summary b")
        shown.health = Health(None, None, "the broker is gone")
        wait_for(lambda: text_of(browser, "#problems") == ["Problem: the broker is gone"], "news")
        assert len(text_of(browser, ".past[open]")) == 1
        assert text_of(browser, "#offline[hidden]")
    wait_for(lambda: text_of(browser, "#offline:not([hidden])"), "the notice")
    assert text_of(browser, "h1") == [f"Subsystem {HOSTILE} is drifting"]


def test_several_fleets_are_listed_with_the_troubled_one_first(plant):
    calm = replace(plant.reports[0], fleet="calm")
    page = Shown([calm, *plant.reports]).get("/").text
    assert "1 of 2 fleets have alerts" in page
    assert page.index('id="fleet-plant"') < page.index('id="fleet-calm"')


@pytest.mark.parametrize(
    ("query", "told"),
    [("fleet=plnat", "did you mean &#39;plant&#39;"), ("subsystem=<b>x", "&lt;b&gt;x")],
)
def test_an_unknown_name_is_not_found(plant, query, told):
    response = Shown(plant.reports).get(f"/?{query}")
    assert response.status_code == 404
    assert told in response.text


def test_too_few_subsystems_are_no_verdict():
    page = Shown(Plant(size=2).run(1, rows=200).reports).get("/").text
    assert "<h1>No verdict yet</h1>" in page
    assert "fewer than three subsystems" in page


def test_a_subsystem_that_was_not_compared_is_not_called_alike(plant):
    calm = plant.reports[0]
    unjudged = replace(calm.subsystems["p1"], state="unknown", score=None, evidence=())
    page = Shown([replace(calm, subsystems=calm.subsystems | {"p1": unjudged})]).get("/").text
    assert "<h1>4 of 5 subsystems behave alike</h1>" in page
    assert page.count("could not be compared") == 1


def test_a_numeric_target_and_a_silent_subsystem_are_shown():
    def flow(rng, gain=1.0):
        row = pump(rng)
        return row | {"state": gain * (10 + row["load"]) + rng.normal(0, 0.05)}

    plant = Plant(healthy=flow, ensemble="trees").run(1, rows=200)
    plant.run(3, rows=150, p2=lambda rng: flow(rng, gain=0.9), p5=silent)
    shown = Shown(plant.reports, plant.alerts)
    fleet = shown.get("/").text
    assert "<h1>Subsystem p2 is drifting</h1>" in fleet and "Subsystem p5 is silent" in fleet
    assert "mean state" in shown.get("/?subsystem=p2").text
    assert "Not compared with its peers" in shown.get("/?subsystem=p5").text


def test_one_bad_cycle_stays_visible_in_a_long_history():
    calm = Moment(0, None, ("a",), ("ok",), (0.9,), (0.1,), 0.8)
    history = [replace(calm, cycle=number) for number in range(10 * MOST_COLUMNS)]
    history[1234] = replace(history[1234], states=("drifting",))
    runs = list(Timeline(history).runs("a"))
    assert [run.state for run in runs] == ["ok", "drifting", "ok"]
    assert (runs[1].first.cycle, runs[1].last.cycle) == (1234, 1234)
    assert runs[1].span.width == pytest.approx(100 / MOST_COLUMNS, abs=0.01)
