"""The results as Markdown tables and one plot."""

from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from matplotlib.figure import Figure

from benchmarks.drift.cases import CASES
from benchmarks.drift.fleets import AFFECTED, GRID_FAULTS

Runs = list[dict[str, Any]]

MONITORS = {
    "cpsmon": "cpsmon",
    "consistency": "Consistency alone",
    "ks": "KS tests",
    "adwin": "ADWIN",
    "nannyml": "NannyML",
}
_HARD = ("slow signals", "other operating point", "all change")  # cases made to cause false alerts
_SPLIT = "split in two"


def delays(runs: Runs, monitor: str) -> list[float | None]:
    return [delay for run in runs for delay in run[monitor]["delays"]]


def found(runs: Runs, monitor: str) -> str:
    hits = [delay for delay in delays(runs, monitor) if delay is not None]
    return f"{len(hits)}/{len(delays(runs, monitor))}" + (f", {median(hits):.0f}" if hits else "")


def false_alerts(runs: Runs, monitor: str) -> int:
    return sum(run[monitor]["false_alerts"] for run in runs if counts(run, monitor))


def cycles(runs: Runs) -> int:
    return sum(run["healthy_cycles"] for run in runs)


def within_the_budget(runs: Runs, hard_cases: bool = True) -> tuple[Runs, dict[str, str]]:
    """The runs with each monitor at the setting that finds most, with no more false alerts than
    cpsmon has. Without `hard_cases`, false alerts in those cost nothing."""
    charged = [run for run in runs if hard_cases or not run["case"].startswith(_HARD)]
    budget = sum(r["cpsmon"]["normal"]["false_alerts"] for r in charged if counts(r, "cpsmon"))
    six = [run for run in runs if run["case"] in GRID_FAULTS]

    def merit(monitor: str, setting: str) -> tuple[float, ...]:
        false = sum(
            run[monitor][setting]["false_alerts"] for run in charged if counts(run, monitor)
        )
        hits = [delay for run in six for delay in run[monitor][setting]["delays"] if delay]
        return -max(false, budget), len(hits), -median(hits or [0])

    monitors = [monitor for monitor in MONITORS if all(monitor in run for run in runs)]
    best = {m: max(runs[0][m], key=partial(merit, m)) for m in monitors}
    return [run | {m: run[m][setting] for m, setting in best.items()} for run in runs], best


def without_the_hard_cases(runs: Runs) -> str:
    runs, settings = within_the_budget(runs, hard_cases=False)
    six = [run for run in runs if run["case"] in GRID_FAULTS]
    hard = [run for run in runs if run["case"].startswith(_HARD)]
    rows = [
        [
            MONITORS[m],
            setting,
            found(six, m),
            false_alerts(runs, m) - false_alerts(hard, m),
            false_alerts(hard, m),
        ]
        for m, setting in settings.items()
    ]
    return _markdown(
        ["Monitor", "Setting", "The six faults", "False alerts", "In the hard cases"], rows
    )


def counts(run: dict[str, Any], monitor: str) -> bool:
    """ADWIN and NannyML are meant to alert when a whole fleet changes, so that is not false."""
    by_design = monitor in ("adwin", "nannyml") and run["case"].startswith("all change")
    return run["case"] != _SPLIT and not by_design


def tables(runs: Runs, settings: dict[str, str]) -> str:
    by_case = _by_case(runs)
    splits = by_case.pop(_SPLIT, [])
    monitors = [monitor for monitor in MONITORS if all(monitor in run for run in runs)]
    names = [MONITORS[monitor] for monitor in monitors]
    everything = [run for part in by_case.values() for run in part]
    six = [run for run in runs if run["case"] in GRID_FAULTS]
    detection = [
        [case, *(found(part, m) for m in monitors)]
        for case, part in [("**the six grid faults**", six), *by_case.items()]
        if delays(part, "cpsmon")
    ]
    false = [
        [case, f"{cycles(part):,}", *(false_alerts(part, m) for m in monitors)]
        for case, part in [*by_case.items(), ("**all**", everything)]
    ]
    steady = [value for run in six for value in run["median_consistency"][3:]] or [0]
    low, high = min(steady), max(steady)
    return "\n\n".join(
        [
            _markdown(["Faults found, median delay", *names], detection),
            _markdown(["False alerts", "Subsystem-cycles", *names], false),
            _markdown(["Monitor", "Setting"], [[MONITORS[m], s] for m, s in settings.items()]),
            f"The fleet's median consistency, with full windows: {low:.3f} to {high:.3f}",
            _markdown(["Check", "Runs"], _checks(by_case, splits)),
        ]
    )


def _by_case(runs: Runs) -> dict[str, Runs]:
    """The public tables count as one case."""
    by_case: dict[str, Runs] = {}
    for run in sorted(runs, key=lambda run: list(CASES).index(run["case"])):
        case = "other public tables" if run["case"].startswith("table ") else run["case"]
        by_case.setdefault(case, []).append(run)
    return by_case


def _checks(by_case: dict[str, Runs], splits: Runs) -> list[list[Any]]:
    checks = [
        (
            "Three of ten: all named, and no other",
            by_case.get("three of ten", []),
            lambda s: None not in s["delays"] and not s["false_alerts"] + s["splits"],
        ),
        (
            "A fault that ends: resolved within two windows, with no flapping",
            by_case.get("fault that ends", []),
            lambda s: 0 < (s["resolved_after"] or 0) <= 2000 and not s["flaps"],
        ),
        *(
            (
                f"{case.capitalize()}: an affected sensor in the top two, {told}",
                by_case.get(case, []),
                lambda s, case=case, when=when: (
                    AFFECTED[case] & set((s["named"] or [[], []])[when])
                ),
            )
            for case in AFFECTED
            for when, told in enumerate(("in the alert", "at the end"))
        ),
        *(
            (
                f"The other four faults: no feature named, {told}",
                [r for c in GRID_FAULTS if c not in AFFECTED for r in by_case.get(c, [])],
                lambda s, when=when: s["named"] and not s["named"][when],
            )
            for when, told in enumerate(("in the alert", "at the end"))
        ),
        (
            "Four or five of ten change: a `split` alert, and no healthy one blamed",
            splits,
            lambda s: s["splits"] and not s["false_alerts"],
        ),
    ]
    return [
        [text, f"{sum(bool(holds(run['cpsmon'])) for run in part)}/{len(part)}"]
        for text, part, holds in checks
    ]


def _markdown(headings: list[str], rows: list[list[Any]]) -> str:
    lines = [headings, ["---", *["---:"] * (len(headings) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def plot(runs: Runs, path: Path) -> None:
    six = [run for run in runs if run["case"] in GRID_FAULTS]
    counted = [run for run in runs if run["case"] != _SPLIT]
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    speed, noise = figure.subplots(1, 2, width_ratios=(3, 2))
    for monitor, name in MONITORS.items():
        if six and all(monitor in run for run in runs):
            hits = sorted(delay for delay in delays(six, monitor) if delay is not None)
            shares = [100 * n / len(six) for n in (*range(len(hits) + 1), len(hits))]
            width = 3 if monitor == "cpsmon" else 1.5
            [line] = speed.step([0, *hits, 1500], shares, where="post", label=name, linewidth=width)
            rate = 5000 * false_alerts(counted, monitor) / cycles(counted)
            noise.bar_label(noise.barh(name, rate, color=line.get_color()), fmt="%.1f", padding=3)
    speed.set(title="The six grid faults", xlabel="Rows since the fault began", ylabel="Found (%)")
    figure.legend(loc="outside lower center", ncols=len(MONITORS), frameon=False)
    noise.set(title="False alerts, all cases", xlabel="In 5,000 subsystem-cycles")
    noise.invert_yaxis()
    noise.margins(x=0.15)
    for axes in (speed, noise):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
