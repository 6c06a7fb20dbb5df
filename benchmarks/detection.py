"""Detection with the shipped defaults. Each figure is the median of three seeds.

A full run takes about a quarter of an hour of one core; --only runs a part.
"""

import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from gridagent.config import Config
from gridagent.core.models.anomaly import CONTEXT
from gridagent.core.tables.reader import read_table
from gridagent.core.tables.writer import write_csv
from gridagent.daemon.refresh import why_refresh
from gridagent.detection.layout import History, Layout, Signal
from gridagent.detection.settings import MIN_WARMUP, DetectionSettings
from gridagent.detection.task import DetectorTask
from gridagent.detection.watch import Watch
from gridagent.store.models import Refresh
from gridlab.detection.baselines import baselines
from gridlab.detection.experiment import Plan, site_tasks, train_fleet
from gridlab.detection.metrics import Confusion
from gridlab.detection.replay import replay, watching
from gridlab.detection.sites import DEVICE, history_of, layout_of, train_detector
from gridlab.detection.trial import SIZES, Trial
from gridlab.simulation.faults import NetworkFault, SensorFault
from gridlab.simulation.feeder import simulate
from harness import arguments, data_path, report

DAY = 86_400
OFFLINE = DetectionSettings(warmup=MIN_WARMUP)  # as `gridagent detect` has them
SETS = {"ETTh1": "ett/ETTh1.csv", "transformer": "transformer/CurrentVoltage.csv"}
SKAB_TRAINING_ROWS = 400
PAPER_ROWS = 1800  # three sites of 376 training windows, their held-out ones, and the test
SHORT_HISTORY = 150


def f1_of(scored, threshold):
    counts = {size: scored.confusion(size, threshold) for size in SIZES}
    return {f"f1_k{size}": c.f1 for size, c in counts.items()} | {"false_alarms": counts[2].false_alarm_rate}


def judged(trial, model):
    return f1_of(trial.score(model), model.devices[DEVICE].threshold)


def spikes(data, seed):
    rows = {}
    for name, file in SETS.items():
        trial = Trial(read_table(data_path(data, file)), seed)
        rows[name, "gridagent"] = judged(
            trial, train_detector(trial.layout, trial.sites, OFFLINE, seed=seed)[0]
        )
        own = DetectorTask(trial.layout, {DEVICE: trial.sites[0]}, OFFLINE)
        rows[name, "gridagent, network untrained"] = judged(
            trial, own.calibrated(own.architecture.initial(seed))
        )
        for method, judge, threshold in baselines(trial.training[:, trial.varying], seed):
            rows[name, method] = f1_of(trial.score_baseline(judge), threshold)
        rows[name, "always alarm"] = f1_of(trial.score_baseline(judge), -np.inf)
    worst = {f"f1_k{k}": min(rows[name, "gridagent"][f"f1_k{k}"] for name in SETS) for k in SIZES}
    return worst | {
        "spikes": [{"data": name, "method": method, **row} for (name, method), row in rows.items()]
    }


def trained_on(table, rows, seed):
    """A watch trained on a table's first rows, and the table's other rows."""
    layout = layout_of(table.take(slice(rows)))
    before, after = (history_of(table.take(part), layout) for part in (slice(rows), slice(rows, None)))
    return watching(train_detector(layout, [before], OFFLINE, seed=seed)[0], layout, OFFLINE, before), after


def skab(data, seed):
    runs = defaultdict(list)
    for path in sorted(data_path(data, "skab").glob("*/[0-9]*.csv")):
        table = read_table(path)
        watch, after = trained_on(table, SKAB_TRAINING_ROWS, seed)
        faulty = table.labels["anomaly"][SKAB_TRAINING_ROWS:] > 0
        verdicts = [
            watch.judge(after.times[row : row + 1], after.values[row : row + 1]) for row in range(len(faulty))
        ]
        flagged = np.array([verdict.score[0] > watch.threshold for verdict in verdicts])
        opened = np.array([any(alert.revision == 1 for alert in verdict.alerts) for verdict in verdicts])
        for group in ("all", "odd" if int(path.stem) % 2 else "even"):
            runs[group].append((flagged, faulty, (opened & faulty).any(), (opened & ~faulty).sum()))
    rows = {}
    for group in ("all", "odd", "even"):
        flagged, faulty, alerted, stray = zip(*runs[group], strict=True)
        figures = Confusion.of(np.concatenate(flagged), np.concatenate(faulty)).figures()
        # The trivial baseline: alerts at random times, as often as ours come outside the faults.
        rate = sum(stray) / np.count_nonzero(~np.concatenate(faulty))
        by_chance = round(sum(1 - math.exp(-rate * run.sum()) for run in faulty))
        counts = {
            "faults_alerted": int(sum(alerted)),
            "by_chance": by_chance,
            "other_alerts": int(sum(stray)),
        }
        rows[group] = {"files": group, "runs": len(alerted), **figures, **counts}

    healthy = read_table(data_path(data, "skab/anomaly-free/anomaly-free.csv"))
    watch, after = trained_on(healthy, SKAB_TRAINING_ROWS, seed)
    once, hours = replay(watch, after), (healthy.times[-1] - healthy.times[0]) / 3600
    return {
        "skab_f1": rows["all"]["f1"],
        "skab_far": rows["all"]["false_alarms"],
        "skab_faults_alerted": rows["all"]["faults_alerted"],
        "skab_even_f1": rows["even"]["f1"],
        "skab_even_far": rows["even"]["false_alarms"],
        "skab_fault_free_hours": hours,
        "skab_fault_free_alerts": len(lived(healthy, seed)[0]),
        "skab_fault_free_alerts_trained_once": len(once.alerts),
        "skab_fault_free_far_trained_once": float(once.anomaly.mean()),
        "skab": list(rows.values()),
    }


def lived(table, seed):
    """The alerts and the scores of a lone box that starts with nothing and retrains when the daemon would."""
    config, layout = Config(site="benchmark"), layout_of(table)
    watch, times, values = Watch(DEVICE, layout, config.detection), table.times, table.values
    alerts, scores, model, last, step = {}, [], None, None, 300
    for stop in range(step, len(table) + step, step):
        verdicts = watch.judge(times[stop - step : stop], values[stop - step : stop])
        alerts |= {alert.id: alert for alert in verdicts.alerts}
        scores.append(verdicts.score)
        now = Refresh(float(times[:stop][-1]), {DEVICE: stop}, None)
        if stop < len(table) and why_refresh(now, last, model.devices if model else (), config):
            history = History(times[:stop], values[:stop], [(a.start, a.end) for a in alerts.values()])
            model = (
                DetectorTask(layout, {DEVICE: history}, config.detection).adopt(None, model, seed=seed).model
            )
            watch.set_model(model, History(times[stop - step : stop], values[stop - step : stop]))
            last = now
    return list(alerts.values()), np.concatenate(scores)


def week(data, seed):
    table = simulate(seed, 7 * DAY)
    alerts, scores = lived(table, seed)
    first_day = table.values[:DAY]
    z = np.abs((table.values[DAY:] - first_day.mean(axis=0)) / first_day.std(axis=0)).max(axis=1)
    return {
        "false_alerts_per_day": len(alerts) / 7,
        "false_alerts_on_first_day": sum(alert.start < table.times[DAY] for alert in alerts),
        "healthy_rows_flagged": float(np.mean(scores > 1)),
        "three_sigma_crossings_per_day": int(np.count_nonzero((z[1:] > 3) & (z[:-1] <= 3))) / 6,
    }


def faults(data, seed, trained=20_000, start=21_000):
    """What the settings that keep a healthy week quiet still catch. Each fault has a run of its own."""
    cases = {
        "voltage sag of 2% on one phase for 3 s": NetworkFault("sag", start, 3, 0.02, (2,)),
        "10% of the rating more on one phase": NetworkFault("overload", start, 600, 0.1, (1,)),
        "cooling fails, 30 K in the end": NetworkFault("cooling", start, 3600, 30.0),
        "a voltage reads 1 V high": SensorFault("offset", start, 600, "voltage_l1", 1.0),
        "a current reads 10 A high": SensorFault("offset", start, 600, "current_l3", 10.0),
        "oil temperature reads 0.5 K high": SensorFault("offset", start, 600, "oil_temperature", 0.5),
        "a voltage drifts 5 V in an hour": SensorFault("drift", start, 3600, "voltage_l1", 5.0),
        "oil temperature sticks": SensorFault("stuck", start, 600, "oil_temperature"),
    }
    healthy = simulate(seed, start + 3600)
    layout = layout_of(healthy)
    before = history_of(healthy.take(slice(trained)), layout)
    model, rows = train_detector(layout, [before], OFFLINE, seed=seed)[0], []
    for name, fault in cases.items():
        after = history_of(simulate(seed, start + 3600, faults=[fault]).take(slice(trained, None)), layout)
        found = replay(watching(model, layout, OFFLINE, before), after)
        during = slice(start - trained, start - trained + fault.rows)
        alerted = any(alert.start in after.times[during] for alert in found.alerts)
        rows.append({"fault": name, "alerted": int(alerted), "rows_flagged": found.anomaly[during].mean()})
    return {"faults": rows}


def encryption(data, seed):
    trial, plan = Trial(simulate(seed, PAPER_ROWS, 60.0), seed), Plan(seed=seed)
    tasks = site_tasks(trial, plan)
    assert [task.examples() for task in tasks] == [plan.samples] * 3
    trainings = [train_fleet(tasks, plan, encrypted=encrypted) for encrypted in (True, False)]
    sealed, plain = (judged(trial, tasks[0].calibrated(training.weights)) for training in trainings)
    return {
        "encrypted_overhead": trainings[0].seconds / trainings[1].seconds,
        "plain_seconds": trainings[1].seconds,
        "encryption_f1_change": max(abs(sealed[f"f1_k{k}"] - plain[f"f1_k{k}"]) for k in SIZES),
    }


def newcomer(data, seed):
    """What a site with little history gains from two sites that have much."""
    rows = []
    for name, file in SETS.items():
        trial = Trial(read_table(data_path(data, file)), seed, probes=1000)
        own, *others = trial.sites
        own = replace(own, times=own.times[-SHORT_HISTORY:], values=own.values[-SHORT_HISTORY:])
        future = DetectorTask(trial.layout, {DEVICE: trial.test}, OFFLINE)
        for method, sites in (("alone", [own]), ("federated", [own, *others])):
            model = train_detector(trial.layout, sites, OFFLINE, seed=seed)[0]
            rows.append(
                {
                    "data": name,
                    "method": method,
                    **judged(trial, model),
                    "loss": future.validate(model.weights),
                }
            )
    return {"newcomer": rows}


# Prints the command's peak memory, and its seconds without those of training and of importing torch.
# The peak that getrusage gives would include that of the parent.
TIMED_DETECT = """
import re, sys, time
from gridagent.cli import main
from gridlab.detection import replay
train, spent = replay.train_detector, []
def timed(*arguments, **options):
    started = time.perf_counter()
    result = train(*arguments, **options)
    spent.append(time.perf_counter() - started)
    return result
replay.train_detector, started = timed, time.perf_counter()
try:
    main()
finally:
    peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
    print(time.perf_counter() - started - spent[0], int(peak) / 1024)
"""


def speed(data, seed, rows=1_000_000, trained=20_000):
    table = simulate(seed, trained + rows)
    with tempfile.TemporaryDirectory() as folder:
        for name, part in (("train", slice(trained)), ("input", slice(trained, None))):
            columns = dict(zip(table.channels, table.values[part].round(4).T, strict=True))
            write_csv(Path(folder, name), {"time": table.times[part], **columns})
        command = [
            sys.executable,
            "-c",
            TIMED_DETECT,
            "detect",
            "--train=train",
            "--input=input",
            "--output=out",
        ]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    seconds, memory = map(float, done.stdout.split()[-2:])

    layout = layout_of(table.take(slice(2000)))
    network = train_detector(layout, [History(table.times[:2000], table.values[:2000])], OFFLINE)[0].network
    scaled = ((table.values - table.values.mean(axis=0)) / table.values.std(axis=0)).astype(np.float32)
    bare = 0.0
    for start in range(0, rows, 256):
        windows = scaled[np.arange(start, min(start + 256, rows))[:, None] + np.arange(CONTEXT)]
        started = time.perf_counter()
        network(windows)
        bare += time.perf_counter() - started
    return {"detect_over_onnx": seconds / bare, "detect_seconds": seconds, "detect_rss_mib": memory} | poll(
        seed
    )


def poll(seed, channels=30, rows=5000):
    values = np.hstack([simulate(seed + site, 2 * rows).values for site in range(3)])[:, :channels]
    layout = Layout(tuple(Signal(str(c), "V" if c < 3 else "") for c in range(channels)), 1.0)
    times = np.arange(2.0 * rows)
    before = History(times[:rows], values[:rows])
    watch = watching(train_detector(layout, [before], OFFLINE)[0], layout, OFFLINE, before)
    started = time.process_time()
    for row in range(rows, 2 * rows):
        watch.feed(times[row : row + 1], values[row : row + 1])
    return {"poll_us": (time.process_time() - started) / rows * 1e6}


def median(runs):
    """Of each number, wherever it stands in the runs' results."""
    first = runs[0]
    if isinstance(first, dict):
        return {key: median([run[key] for run in runs]) for key in first}
    if isinstance(first, list):
        return [median(list(rows)) for rows in zip(*runs, strict=True)]
    return first if isinstance(first, str) else statistics.median(runs)


def main():
    parts = {part.__name__: part for part in (spikes, skab, week, faults, encryption, newcomer, speed)}
    parser = arguments(__doc__)
    parser.add_argument("--only", action="append", choices=parts, help="run this part; repeat for more")
    parser.add_argument("--seeds", type=int, default=3, choices=range(1, 10), metavar="N")
    options = parser.parse_args()
    figures = {}
    for name in options.only or parts:
        print(f"{name}...", file=sys.stderr)
        figures |= median([parts[name](options.data, seed) for seed in range(options.seeds)])
    report(figures, options.json)


if __name__ == "__main__":
    main()
