"""Prints a test for promtool, in which a kubelet's counters rise each minute as they did between two scrapes.

replay.py BEFORE AFTER [ALERT...]  expects that after half an hour just these alerts of the node chart fire
"""

import json
import sys
from pathlib import Path

RULES = Path(__file__).resolve().parents[2] / "static/chart/plugprobe-node/files/kubelet-alerts.yaml"


def counters(path):
    pairs = (line.rsplit(" ", 1) for line in Path(path).read_text().splitlines())
    return {series: int(value) for series, value in pairs}


before, after = map(counters, sys.argv[1:3])
if not after:
    sys.exit("the second scrape has no series")
inputs = [
    {"series": series, "values": f"{value}+{value - before.get(series, 0)}x30"} for series, value in after.items()
]
firing = {
    "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
    "eval_time": "30m",
    "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in sys.argv[3:]],
}
test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}
json.dump({"rule_files": [str(RULES)], "tests": [test]}, sys.stdout)
