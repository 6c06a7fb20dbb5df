import time

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gridagent.store import readings
from gridagent.store.readings import Block, Readings
from gridagent.store.series import Origin, Series

METER = Series("meter", ("volts", "amps"), 1.0)


def block(times, series=METER):
    times = np.asarray(times, float)
    return Block(series, times, np.column_stack([times + i / 10 for i in range(len(series.channels))]))


def everything(store, channels=METER.channels, **bounds):
    parts = [*store.scan("meter", channels, **bounds), (np.empty(0), np.empty((0, len(channels))))]
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


@given(st.lists(st.lists(st.integers(0, 60), min_size=1, max_size=12), max_size=8), st.integers(0, 60))
def test_overlapping_blocks_come_back_whole_and_in_order(tmp_path_factory, blocks, since):
    store = Readings(tmp_path_factory.mktemp("store"))
    usual, readings.BLOCK_ROWS = readings.BLOCK_ROWS, 5
    try:
        store.append(map(block, blocks))
        times, values = everything(store, since=since, until=since + 30)
    finally:
        readings.BLOCK_ROWS = usual
        store.close()
    assert times.tolist() == sorted({t for rows in blocks for t in rows if since <= t < since + 30})
    np.testing.assert_array_equal(values, block(times).values)


def test_values_are_exact_and_missing_stays_missing(tmp_path):
    store = Readings(tmp_path)
    rows = [[230.5, np.nan], [2.0**53 - 1, 0.1], [1e300, -0.0]]
    store.append(Block(METER, np.array([float(i)]), np.array([row])) for i, row in enumerate(rows))
    np.testing.assert_array_equal(everything(store)[1], rows)


def test_an_edited_channel_list_lines_up_by_name(tmp_path):
    store = Readings(tmp_path)
    edited = Series("meter", ("amps", "hertz"), 1.0)
    store.append([block([1]), block([2], edited)])
    assert store.channels("meter") == ("volts", "amps", "hertz")
    np.testing.assert_array_equal(store.newest(edited, 5)[1], [[1.1, np.nan], [2.0, 2.1]])


def test_channels_stored_apart_come_back_as_whole_rows(tmp_path):
    store = Readings(tmp_path)
    whole = block(np.arange(5000))
    for column, name in enumerate(METER.channels):
        store.append([Block(METER._replace(channels=(name,)), whole.times, whole.values[:, [column]])])
    np.testing.assert_array_equal(everything(store)[1], whole.values)
    for rows in (10, 1500, 5000):
        np.testing.assert_array_equal(store.newest(METER, rows)[1], whole.values[-rows:])


def test_a_channel_that_is_read_anew_learns_only_from_what_means_the_same(tmp_path):
    def meter(*volts):
        return METER._replace(origins=(Origin(*volts), Origin("A", "2")))

    store = Readings(tmp_path)
    store.append([block([1], meter("V")), block([2], meter("kV")), block([3], meter("V", "scale 10"))])
    store.append([block([4], meter("", "scale 1"))])
    np.testing.assert_array_equal(
        store.newest(meter("V", "scale 1"), 9)[1], [[1, 1.1], [np.nan, 2.1], [np.nan, 3.1], [4, 4.1]]
    )
    assert everything(store)[1][:, 0].tolist() == [1, 2, 3, 4]


def test_a_few_readings_cost_the_disk_little_more_than_a_block_of_its_own(tmp_path):
    store, log = Readings(tmp_path), tmp_path / f"{readings.FILE}-wal"
    before = log.stat().st_size
    for second in range(0, 200, 4):
        store.append([block(second + np.arange(4))])
    assert 0 < log.stat().st_size - before < 50 * 4096


def test_a_detector_learns_neither_from_another_pace_nor_from_a_wrong_clock(tmp_path):
    store = Readings(tmp_path)
    store.append([block([1, 2, 3]), block([900], METER._replace(interval=900)), block([time.time() + 1e8])])
    assert store.newest(METER, 2)[0].tolist() == [2, 3]


def test_size_retention_drops_the_oldest_and_the_file_stops_growing(tmp_path):
    store = Readings(tmp_path)
    for turn in range(40):
        store.append([block(np.arange(5000) + 5000 * turn)])
        store.prune(max_age=1e9, max_bytes=1 << 20)
    times, _ = everything(store)
    store.close()
    assert times[-1] == 199_999
    assert 30_000 < len(times) == times[-1] - times[0] + 1 < 50_000
    assert (tmp_path / readings.FILE).stat().st_size < 1.3 * 2**20


def test_age_is_running_time_so_old_imports_and_clock_jumps_lose_nothing(tmp_path, monkeypatch):
    store = Readings(tmp_path)
    store.append([block([1])])
    monkeypatch.setattr(time, "time", lambda: 4e9)
    store.prune(max_age=100, max_bytes=1 << 30)
    assert everything(store)[0].tolist() == [1]

    later = time.monotonic() + 101
    monkeypatch.setattr(time, "monotonic", lambda: later)
    store.append([block([2])])
    store.close()
    store = Readings(tmp_path)
    store.prune(max_age=100, max_bytes=1 << 30)
    assert everything(store)[0].tolist() == [2]
