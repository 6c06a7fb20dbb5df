import shutil
from types import SimpleNamespace

import numpy as np

from gridagent.config import StorageSettings
from gridagent.daemon import recorder as module
from gridagent.daemon.recorder import Recorder
from gridagent.store.readings import FILE, Block, Readings, Series
from support.waiting import wait_for

METER = Series("meter", ("volts",), 1.0)


def test_readings_wait_in_memory_while_the_disk_is_full(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "FLUSH_SECONDS", 0.02)
    recorder = Recorder(tmp_path, StorageSettings())
    recorder._store._db.execute("PRAGMA max_page_count = 1")
    for second in range(3000):
        recorder.add(METER, second, [230.0])
    assert "full" in wait_for(lambda: recorder.problem)
    recorder._store._db.execute("PRAGMA max_page_count = 100000")
    wait_for(lambda: recorder.problem is None)
    recorder.close()
    assert Readings(tmp_path).newest(METER, 9999)[0].tolist() == list(range(3000))


def test_near_a_full_disk_old_readings_make_room_for_new_ones(tmp_path, monkeypatch):
    store = Readings(tmp_path)
    store.append([Block(METER, np.arange(300_000.0), np.ones((300_000, 1)))])
    store.close()
    size = (tmp_path / FILE).stat().st_size
    monkeypatch.setattr(module, "FLUSH_SECONDS", 0.02)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1 << 20))
    recorder = Recorder(tmp_path, StorageSettings())
    assert "nearly full" in wait_for(lambda: recorder.problem)
    for second in range(5000):
        recorder.add(METER, 300_000 + second, [230.0])
    recorder.close()
    assert (tmp_path / FILE).stat().st_size == size
    assert len(Readings(tmp_path).newest(METER, 10**6)[0]) > 250_000


def test_closing_writes_what_is_left_in_one_flush(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "FLUSH_SECONDS", 3600)
    recorder, flushes = Recorder(tmp_path, StorageSettings()), []
    flush = recorder._flush
    recorder._flush = lambda prune: flushes.append(flush(prune))
    recorder.add(METER, 1, [230.0])
    recorder.close()
    assert len(flushes) == 1
    assert Readings(tmp_path).newest(METER, 9)[0].tolist() == [1]
