"""Asks a real Prometheus what the node chart's dashboard would.

monitoring.py config ADDRESS NODE  prints Prometheus' configuration, with the PodMonitor (as JSON) on standard input
monitoring.py panel TITLE          prints a line for each series of that panel
"""

import json
import sys
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

FILES = Path(__file__).resolve().parents[2] / "static/chart/plugprobe-node/files"
PANELS = {panel["title"]: panel for panel in json.loads((FILES / "dashboard.json").read_text())["panels"]}
KEYS = {"targetLabel": "target_label", "sourceLabels": "source_labels"}


def config(monitor, address, node):
    """Debian's Prometheus cannot discover pods, so the target is given what discovery would say of it."""
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    job = {
        "job_name": "pods",
        "static_configs": [{"targets": [address], "labels": {"__meta_kubernetes_pod_node_name": node}}],
        "relabel_configs": [
            {KEYS.get(key, key): value for key, value in rule.items()} for rule in endpoint["relabelings"]
        ],
    }
    return {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}


def panel(title):
    (target,) = PANELS[title]["targets"]
    query = target["expr"].replace("$node", ".*").replace("$__rate_interval", "1m")
    with urlopen("http://127.0.0.1:9090/api/v1/query?" + urlencode({"query": query})) as response:
        for series in json.load(response)["data"]["result"]:
            print(*(f"{key}={value}" for key, value in sorted(series["metric"].items())), series["value"][1])


match sys.argv[1:]:
    case ["config", address, node]:
        json.dump(config(json.load(sys.stdin), address, node), sys.stdout)
    case ["panel", title]:
        panel(title)
    case _:
        sys.exit(__doc__)
