import re
import stat

import pytest
from typer.testing import CliRunner

from gridagent import paths
from gridagent.cli import app
from gridagent.config import load_config
from gridagent.core.errors import UserError
from gridagent.service.layout import Service
from gridagent.starter import config_text

METER = 'site = "s"\n[[device]]\nname = "m"\nhost = "127.0.0.1"\nprofile = "eastron_sdm630"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (METER + "intervall = 2", 'device "m": unknown key `intervall`; did you mean `interval`?'),
        (METER + 'port = "502"', "port: '502' does not fit: expected a whole number, got text in quotes"),
        (METER + 'parity = "Even"', "did you mean `even`?"),
        (METER + "interval = 0,5", "not valid TOML"),
        (METER + 'address_base = "1"', "write it without quotes"),
        (METER + "unit_id = 01", "without leading zeros"),
        (METER + 'name = "second"', "give each key once"),
        (f"```toml\n{METER}```\n", "remove the lines of ```"),
        (METER.replace("[[device]]", "[device]"), "double brackets"),
        (METER.replace('site = "s"', ""), "the key `site` is missing"),
        (METER + METER.partition("\n")[2], '2 devices are named "m"'),
        ('site = "a/b"', "cannot be a site name"),
        ("site = " + "[" * 100_000, "nests too deeply"),
    ],
    ids=range(13),
)
def test_a_wrong_config_names_the_key_and_the_mend(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(UserError, match=re.escape(message)):
        load_config(tmp_path / "c.toml")


@pytest.mark.parametrize(("newline", "space"), [("\r\n", " "), ("\r", " "), ("\n", "\xa0")])
def test_a_config_saved_elsewhere_or_pasted_reads_the_same(tmp_path, newline, space):
    (tmp_path / "a.toml").write_text(METER)
    (tmp_path / "b.toml").write_text(METER.replace(" ", space), encoding="utf-8-sig", newline=newline)
    assert load_config(tmp_path / "a.toml") == load_config(tmp_path / "b.toml")


def test_every_example_in_the_starter_config_is_valid(tmp_path):
    (tmp_path / "c.toml").write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", config_text("s")))
    config = load_config(tmp_path / "c.toml")
    assert [device.name for device in config.devices] == ["incomer", "transformer"]
    (tmp_path / "c.toml").write_text(config_text("s"))
    plain = load_config(tmp_path / "c.toml")
    assert (config.detection, config.storage, config.metrics) == (
        plain.detection,
        plain.storage,
        plain.metrics,
    )


def test_init_keeps_its_config_and_keys_and_hides_the_secrets(tmp_path, cli):
    made = cli(
        "init", "--site", "north", "--host", "127.0.0.1", "--profile", "janitza_19000", "--json"
    ).json()
    secrets = [*tmp_path.glob("data/**/*.key"), *tmp_path.glob("data/*.db")]
    before = [path.read_bytes() for path in (tmp_path / "gridagent.toml", *tmp_path.glob("data/**/*.key"))]
    assert made["created"]
    assert len(secrets) == 3
    assert {stat.S_IMODE(path.stat().st_mode) for path in secrets} == {0o600}
    assert not cli("init", "--json").json()["created"]
    assert "exists already" in cli("init", "--site", "south", code=2).stderr
    assert before == [
        path.read_bytes() for path in (tmp_path / "gridagent.toml", *tmp_path.glob("data/**/*.key"))
    ]


def test_init_points_to_the_service_where_the_config_is_the_services(tmp_path, monkeypatch):
    def advice(config):
        return CliRunner().invoke(app, ["init", "--config", str(tmp_path / config)]).output

    monkeypatch.setattr(paths, "SYSTEM_CONFIG", tmp_path / "system.toml")
    monkeypatch.setattr(paths, "SYSTEM_DATA_DIR", str(tmp_path / "state"))
    monkeypatch.setattr(Service, "unit", tmp_path / "unit")
    assert "then `gridagent run`" in advice("own.toml")
    assert "then `sudo gridagent service install`" in advice("system.toml")
    (tmp_path / "unit").touch()
    assert "then `sudo systemctl reload gridagent`" in advice("system.toml")
