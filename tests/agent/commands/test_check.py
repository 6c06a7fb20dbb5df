import struct

import pytest

from gridagent import membership
from gridaggregator.fleet.founding import found_fleet
from gridlab.simulation.broker import serve_broker
from support.modbus import MockDevice, holding
from support.mosquitto import Mosquitto
from support.ports import free_port
from support.site import Site


@pytest.fixture
def configure(tmp_path):
    return lambda *parts: (tmp_path / "gridagent.toml").write_text('site = "north"\n' + "".join(parts))


def meter(name, port, keys=""):
    where = f'host = "127.0.0.1"\nport = {port}'
    return f'[[device]]\nname = "{name}"\n{where}\nprofile = "eastron_sdm630"\n{keys}\n'


def broker(port):
    return f'[broker]\nurl = "mqtt://127.0.0.1:{port}"\n'


def test_a_sound_site_passes_and_nothing_is_written(cli, configure, tmp_path):
    with MockDevice(holding({0: struct.pack(">f", 230)})) as mock, serve_broker() as port:
        configure(meter("incomer", mock.port), broker(port))
        output = cli("check", "--readings").stdout
    assert "voltage_l1 230 V" in output
    assert "energy_export" in output
    assert f"connected to mqtt://127.0.0.1:{port}" in output
    assert [path.name for path in tmp_path.iterdir()] == ["gridagent.toml"]


def test_each_fault_gets_its_own_line(cli, configure):
    with MockDevice(holding({0: bytes.fromhex("0000 4366")})) as mock:
        mended = meter("mended", mock.port, 'byte_order = "CDAB"')
        configure(meter("swapped", mock.port), mended, meter("gone", free_port()), broker(free_port()))
        findings = {one["subject"]: one for one in cli("check", "--json", code=1).json()["findings"]}
    assert [name for name, one in findings.items() if one["result"] == "failed"] == [
        "swapped",
        "gone",
        "broker",
    ]
    assert "2.4e-41" in findings["swapped"]["detail"]
    assert 'byte_order = "CDAB"' in findings["swapped"]["detail"]
    assert "connection refused" in findings["gone"]["detail"]


def test_a_mistyped_key_is_named_with_its_mend(cli, configure):
    configure(meter("incomer", free_port(), "intervall = 5"))
    assert "did you mean `interval`" in cli("check", code=2).stderr


def test_a_serial_line_that_cannot_carry_its_polls_fails(cli, configure):
    unit = '[[device]]\nname = "u{0}"\nserial = "/dev/ttyNone"\nunit_id = {0}\nprofile = "eastron_sdm630"\n'
    configure(*map(unit.format, range(1, 3)))
    cli("check", "--no-connect")
    configure(*map(unit.format, range(1, 9)))
    assert "raise `interval` or `baud`" in cli("check", "--no-connect", code=1).stdout


def test_it_keeps_off_an_rtu_line_that_the_daemon_is_polling(cli, tmp_path):
    with MockDevice(holding({}), "rtu") as mock:
        with Site(
            tmp_path, device=[{"name": "m", "profile": "eastron_sdm630", "timeout": 20, **mock.keys}]
        ) as site:
            site.start()
            site.until(lambda status: status["devices"][0]["state"] == "up")
            assert "the daemon holds" in cli("check").stdout
        assert mock.connections == 1


def test_it_proves_the_certificate_against_the_broker_and_warns_of_its_end(cli, configure, tmp_path):
    def results(code):
        findings = cli("check", "--json", code=code).json()["findings"]
        return {one["subject"]: one["result"] for one in findings if one["subject"] != "config"}

    port, data = free_port(), tmp_path / "data"
    fleet = found_fleet(tmp_path / "fleet", "grid", f"mqtts://127.0.0.1:{port}", key=2048)
    membership.join(data, fleet.add([membership.make_request(data, "north")], days=10)["north"])
    configure()
    with Mosquitto(tmp_path, fleet.broker_dir / "mosquitto.conf", port) as mosquitto:
        assert results(0) == {"fleet": "ok", "certificate": "warning", "broker": "ok"}
        fleet.revoke(["north"])
        mosquitto.reload()
        assert results(1)["broker"] == "failed"


def test_only_a_site_with_no_work_at_all_is_told_to_add_a_device(cli, tmp_path):
    microgrid = {"tariff": {"retail": 0.3, "feed_in": 0.1}, "timezone": "UTC", "grid": {"max_kw": 50}}
    with Site(tmp_path) as site:
        assert "add a [[device]]" in cli("check").stdout
        assert [problem["what"] for problem in site.start()["problems"]] == ["no device is watched"]
        site.configure(microgrid=microgrid | {"turbine": {"max_kw": 10, "cost": 0.2}})
        assert "add a [[device]]" not in cli("check").stdout
        site.reload()
        site.until(lambda status: not status["problems"])
