from datetime import date

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gridagent.core.energy.days import day_times
from gridagent.core.energy.settings import TariffSettings
from gridagent.core.energy.tariff_file import load_tariff
from gridagent.core.errors import UserError

MONDAY = date(2026, 3, 2)
PEAK = [0.2] * 16 + [0.5] * 5 + [0.2] * 3


@pytest.fixture
def prices(tmp_path):
    def read(text, day=MONDAY, zone="UTC", interval=3600, **numbers):
        (path := tmp_path / "tariff.csv").write_text(text)
        tariff = load_tariff(TariffSettings(file=path, **numbers), zone)
        return tariff.prices(day_times(day, zone, interval), interval)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "start,retail,feed_in\n16:00,0.5,0.05\n21:00,0.2,0.05\n",
        "From;To;Import (ct/kWh);Export (ct/kWh)\n21:00;16:00;20,0;5,0\n16:00;21:00;50,0;5,0\n",
        "start,end,buy,sell\n4 PM,8:59 PM,$0.50,$0.05\n9 PM,3:59 PM,$0.20,$0.05\n",
        "hour,price [EUR/MWh],feed-in [EUR/MWh]\n"
        + "".join(f"{h},{1000 * p},50\n" for h, p in enumerate(PEAK)),
        "hour,retail,feed_in\n" + "".join(f"{h},{p},0.05\n" for h, p in enumerate(PEAK, 1)),
        "retail,feed_in\n" + "".join(f"{p},0.05\n" for p in PEAK),
        "time,retail,feed_in\n" + "".join(f"2026-03-02 {h:02}:00,{p},0.05\n" for h, p in enumerate(PEAK)),
    ],
)
def test_one_tariff_in_many_spellings(prices, text):
    assert_allclose(prices(text), [PEAK, [0.05] * 24])


def test_days_and_months_choose_their_rows(prices):
    text = (
        "months,days,start,price\nOct-Mar,Mon-Fri,00:00,0.3\nOct-Mar,weekend,00:00,0.1\nApr-Sep,,00:00,0.2\n"
    )
    days = [MONDAY, date(2026, 3, 7), date(2026, 7, 1)]
    assert [set(prices(text, day, feed_in=0).retail) for day in days] == [{0.3}, {0.1}, {0.2}]


@pytest.mark.parametrize(
    ("days", "months"), [("Day of week", "Season"), ("DOW", "Monat"), ("Wochentage", "Saison")]
)
def test_no_column_that_chooses_rows_is_passed_over(prices, days, months):
    rows = "Mon-Fri,,07:00,0.3\nweekend,Jan-Jun,00:00,0.1\nweekend,Jul-Dec,01:00,0.2\n"
    text = f"{days},{months},start,price\n{rows}"
    assert [set(prices(text, date(2026, 3, day), feed_in=0).retail) for day in (2, 7)] == [{0.3}, {0.1}]


@pytest.mark.parametrize(("day", "first"), [(date(2026, 3, 29), 15), (date(2026, 10, 25), 17)])
def test_the_peak_follows_the_local_clock_on_short_and_long_days(prices, day, first):
    retail = prices("start,retail\n16:00,0.5\n21:00,0.2\n", day, "Europe/Vienna", feed_in=0).retail
    assert np.flatnonzero(retail == 0.5).tolist() == list(range(first, first + 5))


def test_a_change_within_an_interval_gives_its_mean(prices):
    text = "start,retail\n00:00,0.2\n07:30,0.4\n"
    assert_allclose(prices(text, feed_in=0).retail[7], 0.3)
    assert_allclose(prices(text, interval=900, feed_in=0).retail[28:32], [0.2, 0.2, 0.4, 0.4])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "start,retail,feed_in\n00:00,0.2,0.05\n12:00,0.1,0.15\n",
            r"feed-in price, 0\.15, is above .* row 2",
        ),
        ("start,retail\n00:00,0.2\n12:00,0.3\n", "no column holds the feed_in price"),
        ("start,a,b,feed_in\n00:00,0.2,0.3,0\n12:00,0.2,0.3,0\n", "'a' and 'b' could each be the retail"),
        ("start,retail,feed_in\n00:00,0.2,0.05\n12:00,,0.05\n", "price is missing .* row 2"),
        (
            "start,end,retail,feed_in\n00:00,06:00,0.2,0\n07:00,24:00,0.3,0\n",
            "no row gives the price at 06:00",
        ),
        ("days,start,retail,feed_in\nMon-Fri,00:00,0.2,0\nSat,00:00,0.1,0\n", "no row covers a Sunday"),
        (
            "time,retail,feed_in\n2026-03-02 00:00,0.2,0\n2026-03-02 01:00,0.2,0\n",
            "no price for 2026-03-02T02",
        ),
    ],
)
def test_a_tariff_that_leaves_doubt_is_refused_with_the_cause(prices, text, message):
    with pytest.raises(UserError, match=message):
        prices(text)
