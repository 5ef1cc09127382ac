"""Prints the dashboard: python deploy/grafana/dashboard.py > deploy/grafana/dashboards/click-fraud.json"""

import json

from panels import SOURCE, heatmap, laid_out, lines, ranking, stat
from queries import FLAGGED, JUDGED, fraud_share, increase, quantile, rate, reviewed, series, top_publishers

FRAUD = [
    [
        stat(
            "Fraud share",
            "Share of clicks flagged in the last 5 minutes, leaving out repeats and double clicks.",
            "percentunit",
            fraud_share("5m"),
            (None, "green"),
            (0.02, "orange"),
            (0.1, "red"),
        ),
        stat(
            "Open incidents",
            "Culprits that are being flagged now.",
            "short",
            f"sum({series('open_incidents')})",
            (None, "green"),
            (1, "orange"),
        ),
        stat(
            "Flagged as fraud",
            "Clicks flagged in the time range shown, leaving out repeats and double clicks.",
            "short",
            f"round({increase('clicks_total', FLAGGED)} - {increase('unbillable_clicks_total')})",
        ),
        stat(
            "Cost of fraud",
            "Their cost in the input's currency. An estimate: settle payments from a review.",
            "short",
            f"{increase('click_cost_total', FLAGGED)} - {increase('unbillable_cost_total')}",
        ),
        stat(
            "Cost of repeats",
            "Repeats, double clicks and accidental taps in the time range shown: unbillable, but not fraud.",
            "short",
            increase("unbillable_cost_total"),
        ),
        stat(
            "Cost of all clicks", "Gross cost in the time range shown.", "short", increase("click_cost_total")
        ),
    ],
    [
        ranking(
            "Publishers by clicks flagged as fraud",
            "The last 15 minutes.",
            "short",
            "publisher",
            top_publishers("publisher_flagged_clicks"),
        ),
        ranking(
            "Publishers by cost of fraud",
            "The last 15 minutes, among the publishers with the most clicks flagged as fraud.",
            "short",
            "publisher",
            top_publishers("publisher_flagged_cost"),
        ),
        lines(
            "Flags by reason",
            "Each flagged click counts once, under its strongest reason.",
            "cps",
            {"{{reason}}": f"{rate('flags_total', by='reason')} > 0"},
            stacked=True,
        ),
    ],
    [
        lines(
            "Fraud share over time",
            "Share of clicks flagged, leaving out repeats and double clicks.",
            "percentunit",
            {"fraud": fraud_share("$__rate_interval")},
            colors={"fraud": "red"},
        ),
        lines(
            "Clicks by verdict",
            "A rule makes a click invalid; the forest makes it suspicious.",
            "cps",
            {"{{verdict}}": rate("clicks_total", JUDGED, by="verdict")},
            stacked=True,
            colors={"valid": "green", "invalid": "orange", "suspicious": "red"},
        ),
        lines(
            "Cost flagged per hour",
            "The pace at which flagged cost mounts, in the input's currency.",
            "short",
            {"{{verdict}}": f"3600 * {rate('click_cost_total', FLAGGED, by='verdict')}"},
            stacked=True,
            colors={"invalid": "orange", "suspicious": "red"},
        ),
    ],
]

DEDUCTED = 'kind=~"invalid|suspicious"'
GROSS, NET = 'kind="gross"', 'kind="net"'

REVIEW = [
    [
        stat(
            "Since the last review",
            "The panels in this row show the latest review of the archive, whatever the time range.",
            "s",
            f"time() - ({reviewed('timestamp_seconds')} > 0)",
            (None, "green"),
            (2 * 3600, "orange"),
            (3 * 3600, "red"),
            absent="no review",
        ),
        stat("Period reviewed", "From its first click to its last.", "s", reviewed("period_seconds")),
        stat("Reviewed gross", "The cost of all the period's clicks.", "short", reviewed("cost", GROSS)),
        stat(
            "Reviewed fraud",
            "The cost that the review deducts as fraud, leaving out repeats and double clicks.",
            "short",
            f"sum({reviewed('cost', DEDUCTED, by='kind')})",
        ),
        stat("Reviewed net", "What is payable, including what is on hold.", "short", reviewed("cost", NET)),
        stat("Publishers on hold", "Those that the review blames.", "short", reviewed("held_publishers")),
        stat("Net on hold", "The part of the net that is theirs.", "short", reviewed("held_cost")),
        stat(
            "Gaps",
            "How many things the statement says are missing from the period. Read it before paying.",
            "short",
            reviewed("gaps"),
            (None, "green"),
            (1, "orange"),
        ),
    ],
    [
        ranking(
            "Findings by kind",
            "`detector explain --finding` gives the evidence for each.",
            "short",
            "kind",
            f"sort_desc({reviewed('findings', by='kind')})",
        ),
        lines(
            "Share of cost lost to fraud, live and reviewed",
            "Live flags as they come, beside the latest review of its whole period. The review decides.",
            "percentunit",
            {
                "live": f"({rate('click_cost_total', FLAGGED)} - {rate('unbillable_cost_total')})"
                f" / {rate('click_cost_total')}",
                "reviewed": f"sum({reviewed('cost', DEDUCTED, by='kind')}) / {reviewed('cost', GROSS)}",
            },
            colors={"live": "orange", "reviewed": "red"},
        ),
        lines(
            "Archived",
            "Rows written to the archive. It trails the flags by some seconds.",
            "cps",
            {"{{table}}": rate("archived_total", by="table")},
        ),
    ],
]

MODEL = [
    [
        stat(
            "Model age",
            "Event time since the oldest model in force was trained. Expect under a retrain interval.",
            "s",
            f"max({series('model_age_seconds')})",
            absent="no model",
        ),
        stat(
            "Warm-up left",
            "Clicks to go until the first model. Until then only the rules flag.",
            "short",
            f"max({series('warm_up_remaining_clicks')})",
            (None, "green"),
            (1, "orange"),
        ),
        stat(
            "Window fill",
            "How full the emptiest worker's training window is.",
            "percentunit",
            f"min({series('window_fill_ratio')})",
        ),
        stat(
            "Retrains",
            "Models that took over in the time range shown.",
            "short",
            f"round({increase('retrains_total')})",
        ),
        stat(
            "Refused models",
            "New models that failed their check in the time range shown; the one before stays.",
            "short",
            f"round({increase('refused_models_total')})",
            (None, "green"),
            (1, "orange"),
        ),
        stat(
            "State memory",
            "Size of the state tables, over all active workers.",
            "bytes",
            f"sum({series('state_bytes')})",
        ),
    ],
    [
        heatmap(
            "Score distribution",
            "Honest clicks form a band well under the threshold; an attack is a second band above it.",
            "cps",
            rate("score_bucket", by="le"),
        ),
        lines(
            "Scores against the threshold",
            "A median that creeps toward the threshold means that the model no longer fits.",
            "none",
            {
                "median": quantile(0.5, "score"),
                "99th percentile": quantile(0.99, "score"),
                "threshold": f"max({series('score_threshold')})",
            },
            colors={"threshold": "red"},
        ),
        lines(
            "State entries",
            "Devices, addresses and the rest that the state tables hold.",
            "short",
            {"{{instance}}": series("state_entries")},
        ),
        lines(
            "Evictions",
            "Entries pushed out of full tables. Many can hide slow attacks: raise state.memory_mb.",
            "cps",
            {"evictions": rate("state_evictions_total")},
        ),
    ],
]

PIPELINE = [
    [
        stat(
            "Active workers",
            "Workers that are judging clicks.",
            "none",
            f"sum({series('active')})",
            (None, "red"),
            (1, "green"),
        ),
        stat(
            "Standbys",
            "Workers that wait to take over.",
            "none",
            "sum(" + series("phase", 'phase="standby"') + ")",
        ),
        stat("Throughput", "Records read each second.", "cps", rate("clicks_total")),
        stat(
            "Lag",
            "Records in the input that are not yet committed.",
            "short",
            f"sum(max by (partition) ({series('lag_records')}))",
        ),
    ],
    [
        lines(
            "Lag by partition",
            "Lag that keeps growing means that the workers are too slow or are down.",
            "short",
            {"{{partition}}": f"max by (partition) ({series('lag_records')})"},
        ),
        lines(
            "Latency",
            "From a record's Kafka timestamp to its commit. A backlog shows as its age, up to 2 hours.",
            "s",
            {
                "median": quantile(0.5, "latency_seconds"),
                "99th percentile": quantile(0.99, "latency_seconds"),
            },
        ),
        lines(
            "Time per stage",
            "Share of wall time in each stage, on the busiest worker. One near 100% is the bottleneck.",
            "percentunit",
            {
                "{{stage}}": "max by (stage) (rate("
                + series("stage_seconds_total", 'stage!="wait"')
                + "[$__rate_interval]))"
            },
        ),
    ],
    [
        lines(
            "Late, rejected and skipped",
            "Late and misdated clicks are scored. Rejected records are dead-lettered.",
            "cps",
            {
                "late": rate("late_clicks_total"),
                "misdated": rate("misdated_clicks_total"),
                "{{verdict}}": rate("clicks_total", 'verdict=~"rejected|skipped"', by="verdict"),
            },
            colors={"rejected": "red"},
        ),
        lines(
            "Recoveries and snapshots",
            "Counts over 5 minutes. A recovery follows a start, a takeover or a failed transaction.",
            "short",
            {
                name.replace("_", " "): f"round({increase(f'{name}_total', over='5m')})"
                for name in ("recoveries", "input_gaps", "snapshots", "snapshot_failures")
            },
            colors={"input gaps": "red", "snapshot failures": "orange"},
        ),
        lines(
            "Memory",
            "Resident memory of each worker.",
            "bytes",
            {"{{instance}}": f"process_resident_memory_bytes and on (job, instance) {series('build_info')}"},
        ),
    ],
]

VARIABLES = [
    {"type": "datasource", "name": "datasource", "label": "Data source", "query": "prometheus"},
    {
        "type": "query",
        "name": "consumer_group",
        "label": "Consumer group",
        "description": "One deployment. Groups read the same clicks, so their figures must not be added up.",
        "datasource": SOURCE,
        "query": "label_values(detector_build_info, consumer_group)",
        "refresh": 2,
        "sort": 1,
    },
]

DASHBOARD = {
    "uid": "click-fraud",
    "title": "Click fraud",
    "description": "Is there fraud, what is payable, is the model healthy, and is the pipeline keeping up?",
    "tags": ["click-fraud-detector"],
    "schemaVersion": 41,
    "graphTooltip": 1,
    "refresh": "10s",
    "time": {"from": "now-30m", "to": "now"},
    "templating": {"list": VARIABLES},
    "annotations": {"list": []},
    "panels": laid_out(
        {
            "Is there fraud now, from whom, and at what cost?": FRAUD,
            "What did the review find, and what is payable?": REVIEW,
            "Is the model healthy?": MODEL,
            "Is the pipeline keeping up?": PIPELINE,
        }
    ),
}

if __name__ == "__main__":
    print(json.dumps(DASHBOARD, indent=2))
