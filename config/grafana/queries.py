"""The pieces of PromQL that both dashboards use."""

FLEET = 'fleet="$fleet"'
# A raw string, since how Grafana escapes quotes and backslashes depends on its version.
NAME = "`${subsystem:raw}`"
SUBSYSTEM = f"{FLEET}, subsystem={NAME}"


def of_fleet(metric):
    return f"max(cpsmon_{metric}{{{FLEET}}})"


def by(labels, metric, selector=FLEET):
    return f"max by ({labels}) (cpsmon_{metric}{{{selector}}})"


def rate(labels, counter, selector=FLEET):
    return f"sum by ({labels}) (rate(cpsmon_{counter}{{{selector}}}[$__rate_interval]))"


def percent(ratio):
    return f"round(100 * {ratio}, 0.1)"


def of_daemon(series):
    """For the daemon that serves the fleet."""
    return f"({series} and on (job, instance) cpsmon_cycles_total{{{FLEET}}})"


def mirrored(pairs):
    """Each pair is exported once. This swaps its two labels."""
    for target, source in (("was", "subsystem"), ("subsystem", "peer"), ("peer", "was")):
        pairs = f'label_replace({pairs}, "{target}", "$1", "{source}", "(.*)")'
    return pairs


BAND = {
    "fleet median": of_fleet("consistency_median_ratio"),
    "lower limit": of_fleet("consistency_limit_ratio"),
}
FLAG = {"flagged from": of_fleet("flag_score")}
