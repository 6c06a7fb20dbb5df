"""The commands, in the order that an operator types them."""

import pytest

from gridagent.core.protocol import membership
from gridagent.core.protocol.events import NewRoster
from support.fleet import Aggregator, Ear, Fleet, alert
from support.mosquitto import Mosquitto
from support.ports import free_port


def test_from_nothing_to_an_alert_with_the_authority_apart_from_the_aggregator(cli, tmp_path):
    port = free_port()
    cli(
        "fleet",
        "init",
        "north",
        "--broker",
        f"mqtts://localhost:{port}",
        "--key-bits",
        2048,
        "--no-aggregator",
    )
    assert "has a folder of its own" in cli("fleet", "status", code=2).stderr
    cli("aggregator", "init", "--dir", "cloud")
    (tmp_path / "cloud/aggregator.toml").write_text("[web]\nenabled = false")
    request = cli("init", "--site", "a", "--json").json()["request"]
    added = cli("fleet", "add", request, "cloud/aggregator.request", "--json").json()
    assert cli("join", added["files"][0], "--json").json()["authority"] == added["authority"]
    assert "is for aggregator, and this site is a" in cli("join", added["files"][1], code=2).stderr
    cli("aggregator", "join", added["files"][1], "--dir", "cloud")
    with (
        Mosquitto(tmp_path, tmp_path / "fleet/broker/mosquitto.conf", port),
        Aggregator(tmp_path / "cloud", "run") as cloud,
    ):
        site = Ear("a", membership.load(tmp_path / "data"))
        try:
            assert "fleet/roster.json" in cli("fleet", "class", "meter=eastron_sdm630@5").stdout
            cli("aggregator", "join", "fleet/roster.json", "--dir", "cloud")
            assert site.until(NewRoster)[0].roster.device_class("meter").interval == 5
            site.link.publish_alert(alert(message="the oil is hot"))
            cloud.until(lambda view: view.open_alerts and view.sites == {"up": 1})
            shown = cli("fleet", "status", "--dir", "cloud", code=1).stdout
        finally:
            site.link.stop()
    assert "the oil is hot" in shown
    assert "training needs at least 3 sites" in shown
    assert cli("fleet", "alerts", "--dir", "cloud", "--json").json()[0]["start"] == "2027-01-15T08:00:00Z"


def test_the_terms_of_a_fleet_can_all_be_changed(cli, tmp_path):
    Fleet(tmp_path, sites="abcde", tls=True)
    cli("aggregator", "init", "--relay", "north", "--dir", "north")
    cli("fleet", "add", "north/north.request")
    assert "mosquitto_sub" in cli("fleet", "add", "--subscriber", "room").stdout
    cli("fleet", "route", "e", "--relay", "north")
    cli("fleet", "group", "harbour", "b", "c", "d", "e")
    cli("fleet", "holders", "c", "d", "e")
    cli("fleet", "set", "--min-cohort", 4)
    cli("fleet", "revoke", "a")
    assert len(cli("fleet", "renew", "--all", "--days", 10, "--json").json()["files"]) == 7
    shown = cli("fleet", "show", "--json").json()
    assert (shown["holders"], shown["min_cohort"], shown["groups"]) == (
        list("cde"),
        4,
        {"harbour": list("bcde")},
    )
    assert {m["name"]: m["relay"] for m in shown["members"] if m["role"] == "site"} == dict.fromkeys(
        "bcd"
    ) | {"e": "north"}
    assert "any 2 of c, d, e" in cli("fleet", "show").stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["fleet", "init", "--broker", "mqtt://mqtt.example.org"], "unencrypted"),
        (["fleet", "init", "--key-bits", "1024"], "1024 bits is refused"),
        (["fleet", "add", "a.request"], "holds no fleet"),
        (["fleet", "status", "--dir", "."], "holds no aggregator"),
        (["aggregator", "run"], "holds no aggregator"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(cli, tmp_path, arguments, complaint):
    [line] = cli(*arguments, code=2).stderr.splitlines()
    assert complaint in line
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("aggregator", "backup", "a.zip", "--dir", "a"), "belongs to the site a"),
        (("fleet", "class", "tap=oil:\udcb0C"), "is not UTF-8"),
        (("fleet", "alerts", "--site", "s\udcfcd"), "is not a site"),
    ],
)
def test_a_sites_folder_and_text_from_a_latin_1_terminal_are_named(cli, tmp_path, arguments, message):
    Fleet(tmp_path, sites="a")
    assert message in cli(*arguments, code=2).stderr
