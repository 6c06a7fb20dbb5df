import json
import os
import shutil
import time
import urllib.error
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gridagent.core.host import lock
from gridagent.core.protocol.enrolment import Request
from gridagent.core.protocol.reports import Health, HealthReport, Result, moment
from gridaggregator.daemon.config import CONFIG, RECORDS
from gridaggregator.daemon.records import DaemonState, Heard, Records
from gridaggregator.overview.text import show_view
from gridaggregator.overview.view import read_view
from gridaggregator.rounds.status import TaskStatus
from support.fleet import Fleet, alert
from support.waiting import wait_for

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>&amp; {{ 7*7 }}'
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path, tls=True) as fleet:
        yield fleet


@pytest.fixture
def tab():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    with (
        playwright.sync_playwright() as driver,
        closing(driver.chromium.launch(executable_path=chromium, args=QUIET)) as browser,
    ):
        page = browser.new_page()
        page.set_default_timeout(90_000)
        yield page


def heard(site, state="up", age=0, **changes):
    fields = {"health": Health(), "software": "0.1.0", "roster": 2, "certificate_expires": None} | changes
    return Heard(
        time.time() - age,
        HealthReport(site=site, state=state, time=moment(0), connection="", sequence=0, **fields),
    )


def test_in_a_browser_1000_sites_refresh_filter_and_show_markup_as_text(fleet, tab):
    with fleet.authority.change() as register:
        register.enrol(
            [
                Request(
                    name=f"site-{n:03}",
                    role="site",
                    key=os.urandom(32),
                    tls_key=b"",
                    holder_key=os.urandom(32),
                )
                for n in range(997)
            ]
        )
    with closing(Records(fleet.home / RECORDS)) as records:
        result = {"summary": MARKUP, MARKUP: [0.25, 0.5], "sites": [MARKUP]}
        records.set_result(Result(subject="microgrid", time=moment(0), result=result))
    with (fleet.home / CONFIG).open("a") as config:
        config.write("[microgrid]\ntimezone = 'UTC'\ntariff = { file = 'none yet.csv' }\n")
    fleet.broker()
    cloud, site = fleet.aggregator(), fleet.link("a")
    address, requests, complaints = read_view(fleet.home).aggregator.page, [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", complaints.append)
    tab.goto(address)
    assert tab.locator("#members tbody tr").count() == 1000
    tab.fill("#filter", "SITE-99")
    texts = dict.fromkeys(("device", "message", "severity", "event_class"), MARKUP)
    site.link.publish_alert(alert(channels=(MARKUP,), confidence=0.97, **texts))
    site.link.publish_health(Health(problems=(MARKUP,)))
    tab.wait_for_selector("#alerts tbody tr")
    assert tab.locator("#members tbody tr:not([hidden])").count() == 7
    assert tab.input_value("#filter") == "SITE-99"
    tab.fill("#filter", "onerror")
    tab.wait_for_selector("#members tbody tr:not([hidden])")
    assert [tab.inner_text(part).count(MARKUP) for part in ("#alerts", "#members", "#results")] == [5, 1, 3]
    assert f"{MARKUP}, 97%" in tab.inner_text("#alerts")
    assert tab.locator("#results polyline").count() == 1
    assert (tab.title(), tab.locator("main img, main script").count()) == ("grid · gridagent", 0)
    assert complaints == []
    assert all(url.startswith(address) for url in requests)
    assert address.startswith("http://127.0.0.1:")
    assert tab.is_hidden("#offline")
    cloud.stop()
    tab.wait_for_selector("#offline")


def test_status_names_the_late_the_set_aside_and_a_failed_task(fleet, monkeypatch, capsys):
    tasks = [
        TaskStatus(task="meter", state="idle", summary="", round=4, late=("b",), set_aside=("c",)),
        TaskStatus(task="microgrid", state="failed", summary="no groups", round=0),
        TaskStatus(task="market", state="idle", summary="", round=0),
    ]
    monkeypatch.setattr("gridaggregator.overview.view.read_status", lambda _: tasks)
    with closing(Records(fleet.home / RECORDS)) as records:
        records.set_daemon(DaemonState(connected=True))
        records.set_health({name: heard(name) for name in "abc"})
        records.set_result(Result(subject="prices", time=moment(0), result={"summary": "dear\x1b[2J"}))
        for task in ("market", "gone"):
            records.set_result(
                Result(subject=f"{task}.health", time=moment(0), result={"problems": ["no tariff"]})
            )
    with lock.hold(fleet.home):
        show_view(read_view(fleet.home), everyone=False)
    lines = {" ".join(line.split()) for line in capsys.readouterr().out.splitlines()}
    assert {"late b", "set aside c", "problem: microgrid: no groups", "problem: market: no tariff"} <= lines
    assert "problem: gone: no tariff" not in lines
    assert any(line.startswith("prices") and line.endswith(r"dear\x1b[2J") for line in lines)


def test_metrics_and_health_follow_the_fleet(fleet):
    broker = fleet.broker()
    cloud, site = fleet.aggregator(), fleet.link("a")
    site.link.publish_alert(alert())
    wait_for(
        lambda: (
            (status := json.loads(cloud.get("/status.json")))["aggregator"]["alerts_recorded"]
            and status["sites"].get("up")
        )
    )
    samples = {
        (sample.name.removeprefix("gridagent_fleet_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(cloud.get("/metrics"))
        for sample in family.samples
    }
    wanted = {
        ("sites", "up"): 1,
        ("sites", "unseen"): 2,
        ("member_up", "b"): 0,
        ("open_alerts", "a"): 1,
        ("alerts_total",): 1,
        ("healthy",): 0,
    }
    assert {key: samples[key] for key in wanted} == wanted
    assert cloud.get("/health") == "ok\n"
    broker.stop()
    assert cloud.until(lambda view: not view.aggregator.connected).sites == {"unknown": 1, "unseen": 2}
    with pytest.raises(urllib.error.HTTPError, match="503"):
        cloud.get("/health")


@pytest.mark.parametrize(
    ("news", "problem"),
    [
        ([], None),
        ([heard("c", "lost")], "down: c"),
        ([heard("c", age=600)], "down: c"),
        ([heard("b", "stopped"), heard("c", "lost")], "a sum needs 2 key holders, with only 1 up"),
        ([heard("c", health=Health(problems=("storage is failing",)))], "reporting a problem: c"),
        (
            [heard("c", certificate_expires=moment(time.time() + 30 * 86400))],
            "certificates are running out: c",
        ),
        ([heard("c", roster=9)], "a site has roster 9"),
    ],
)
def test_each_trouble_is_named_and_its_site_comes_first(fleet, news, problem):
    with closing(Records(fleet.home / RECORDS)) as records:
        records.set_daemon(DaemonState(connected=True))
        records.set_health({one.report.site: one for one in [*map(heard, "abc"), *news]})
    with lock.hold(fleet.home):
        view = read_view(fleet.home)
    assert view.healthy == (problem is None)
    assert problem is None or view.problems[0].startswith(problem)
    assert view.members[0].name == (news[0].report.site if problem and "roster" not in problem else "a")
    assert read_view(fleet.home).problems[0].startswith("the aggregator is not running")
