"""Turns `status --json` into one line for each check, for the cases to match: NAME: STATUS | REASON | pod POD."""

import json
import sys

document = json.load(sys.stdin)
print(document["status"])
if document["note"]:
    print(document["note"])
for check in document["checks"]:
    parts = [f"{check['name']}: {check['status']}", check["reason"]]
    parts += [f"{remark}: {check[remark]}" for remark in ("unknown", "unchecked") if remark in check]
    parts.append(check["pod"] and f"pod {check['pod']}")
    print(" | ".join(filter(None, parts)))
