"""The panels of the fleet's dashboard, in reading order."""

from grafana_foundation_sdk.builders import dashboard
from panels import (
    STATES,
    against_expected,
    bars,
    figure,
    lines,
    listing,
    matrix,
    names,
    rejections,
    steps,
    timeline,
    words,
)
from queries import BAND, FLAG, FLEET, by, mirrored, of_daemon, of_fleet, percent, rate


def linked(panel):
    """A click on a subsystem's series opens its dashboard."""
    url = (
        "/d/cpsmon-subsystem?${__url_time_range}&${datasource:queryparam}&${fleet:queryparam}"
        "&var-subsystem=${__field.labels.subsystem:percentencode}"
    )
    link = dashboard.DashboardLink("Open this subsystem").url(url).type("link")
    return panel.data_links([link])


def fleet_panels():
    firing = f"{by('kind, subsystem', 'alert_firing')} == 1"
    yield linked(
        names(
            "Firing alerts",
            "cpsmon's own alerts. Click a subsystem to see why.",
            firing,
            "{{subsystem}} {{kind}}",
            "none",
            width=8,
        ).thresholds(steps("green", (1, "red")))
    )
    for state in (
        "drifting",
        "stopped",
        "suspect",
        "silent",
        "unknown",
        "warming_up",
        "excluded",
        "ok",
    ):
        title = state.replace("_", " ")
        in_state = by("subsystem", "subsystem_state", f'{FLEET}, state="{state}"')
        yield figure(
            title.capitalize(), f"Subsystems that are {title}.", f"sum({in_state})", width=2
        ).thresholds(steps("text", (1, STATES[state])))
    incident, series = "subsystem, kind, signal", "subsystem, signal"
    began = by(incident, "incident_began_timestamp_seconds")
    yield listing(
        "Open incidents",
        "Which subsystem, which signal, since when and how much.",
        {
            "hours so far": f"round((time() - {began}) / 3600, 0.1)",
            "difference, %": percent(by(incident, "incident_relative_ratio")),
            "in all": by(incident, "incident_accumulated"),
            "acknowledged": by(incident, "incident_acknowledged"),
        },
        "hours so far",
        width=14,
    )
    yield listing(
        "Ranking",
        "The ten worst signals against a typical working peer, since watching began.",
        {
            "place": by(series, "ranking_position"),
            "difference, %": percent(by(series, "ranking_relative_ratio")),
            "in all": by(series, "ranking_accumulated"),
        },
        "place",
        width=10,
    )
    worst = f"{by(series, 'ranking_position')} == 1"
    yield linked(
        against_expected(
            "The worst signal against what was expected",
            "The first of the ranking, with what was expected of it and a typical peer.",
            "{{subsystem}} {{signal}}",
            lambda metric: f"{by(series, metric)} and ({worst})",
        )
    )
    yield linked(timeline("Each subsystem's state over time.", FLEET, 16, 10))
    yield linked(
        bars(
            "Highest scores",
            "The ten subsystems furthest from their peers. 1 is the limit at normal sensitivity.",
            "none",
            "subsystem",
            f"sort_desc(topk(10, {by('subsystem', 'subsystem_score')}))",
            width=8,
            height=10,
        )
        .decimals(1)
        .max(2)
        .color_scheme(dashboard.FieldColor().mode("thresholds"))
        .thresholds(steps("green", (0.5, "yellow"), (1, "red")))
    )
    yield linked(
        lines(
            "Score",
            "Each subsystem's strongest evidence, in multiples of its limit.",
            "none",
            {"{{subsystem}}": by("subsystem", "subsystem_score"), **FLAG},
            limits=FLAG,
        )
    )
    yield linked(
        lines(
            "Consistency",
            "How well each subsystem's rules agree with its peers', against the fleet's band.",
            "percentunit",
            {"{{subsystem}}": by("subsystem", "subsystem_consistency_ratio"), **BAND},
            limits=BAND,
        )
    )
    pairs = by("subsystem, peer", "pair_consistency_ratio")
    yield (
        matrix(
            "Consistency of pairs",
            "An odd subsystem shows as a pale row and column. Empty above 50 subsystems.",
            "percentunit",
            f"max by (subsystem, peer) ({pairs} or {mirrored(pairs)})",
            "peer",
            width=16,
        )
        .decimals(0)
        .thresholds(
            steps(
                "transparent",
                (0, "#eff6ff"),
                (0.3, "#bfdbfe"),
                (0.45, "#93c5fd"),
                (0.6, "#60a5fa"),
                (0.75, "#2563eb"),
                (0.9, "#1e3a8a"),
            )
        )
    )
    yield (
        matrix(
            "Coalitions",
            "Subsystems whose inputs are alike. One may be in several; a drifter stands alone.",
            "none",
            by("subsystem, coalition", "coalition_member"),
            "coalition",
            width=8,
        ).thresholds(steps("transparent", (1, "blue")))
    )
    yield lines(
        "Ensemble accuracy",
        "On labelled rows that were predicted before any model had seen them.",
        "percentunit",
        {
            "the only decision (acc_ONE)": of_fleet("ensemble_accuracy_ratio"),
            "among the decisions (acc)": of_fleet("ensemble_set_accuracy_ratio"),
        },
        width=16,
    )
    yield lines(
        "Decisions for a row",
        "The mean size of the decision set. It rises above 1 as coalitions disagree.",
        "none",
        {"set size": of_fleet("ensemble_set_size")},
        width=8,
    )


def daemon_panels():
    working = words(("down", "red"), ("up", "green"))
    for title, description, expression in (
        ("Daemon", "Whether every cpsmon can be scraped.", 'min(up{job="cpsmon"})'),
        ("Broker", "Whether it is subscribed.", f"min{of_daemon('cpsmon_broker_up')}"),
        ("Store", "Whether rows reach the disk.", f"min{of_daemon('cpsmon_store_up')}"),
    ):
        yield figure(title, description, expression).mappings(working)
    age = f"time() - {of_fleet('last_cycle_timestamp_seconds')}"
    yield figure("Age of the report", "Time since a cycle last ended well.", age, "s").decimals(0)
    failures = f"sum(increase(cpsmon_cycle_failures_total{{{FLEET}}}[$__range]))"
    yield (
        figure("Failed cycles", "In the time shown. The log has the cause.", failures)
        .decimals(0)
        .thresholds(steps("text", (0.5, "red")))
    )
    yield names(
        "Version", "The running release.", of_daemon("cpsmon_build_info"), "{{version}}", "unknown"
    )
    yield lines("Rows", "Rows taken a second.", "rowsps", {"rows": rate("fleet", "rows_total")}, 6)
    yield rejections(6)
    yield lines(
        "Cycle duration",
        "Cycles are skipped while one takes longer than retrain_every.",
        "s",
        {
            "duration": of_fleet("cycle_duration_seconds"),
            "retrain_every": of_fleet("cycle_interval_seconds"),
        },
        6,
        limits=["retrain_every"],
    )
    yield lines(
        "Memory",
        "Resident memory of the daemon, without its worker processes.",
        "bytes",
        {"{{instance}}": of_daemon("process_resident_memory_bytes")},
        6,
    )
