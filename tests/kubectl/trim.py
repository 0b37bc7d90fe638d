"""Writes objects/ again from the last run of real-kubelet, without the fields that the program never reads."""

import json
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
LOGS = HERE.parent.parent / "target/e2e/kubectl"
UNREAD_FIELDS = """
    addresses allocatedResources blockOwnerDeletion containerID controller daemonEndpoints dnsPolicy enableServiceLinks
    env features firstTimestamp generateName hostIP hostIPs imageID imagePullPolicy images lastProbeTime
    managedFields mountPath observedGeneration podIP podIPs preemptionPolicy priority qosClass recursiveReadOnly
    reportingInstance resourceVersion restartPolicy revisionHistoryLimit securityContext serviceAccount
    serviceAccountName sources started strategy terminationMessagePath terminationMessagePolicy updateStrategy user
    controller-revision-hash kubectl.kubernetes.io/last-applied-configuration nodeInfo
"""
UNREAD = set(UNREAD_FIELDS.split())
ROUTINE = {"Scheduled", "Created", "Started", "SuccessfulCreate", "ScalingReplicaSet", "Killing", "BackOff"}


def is_token_volume(value: Any) -> bool:
    return isinstance(value, dict) and value.get("name", "").startswith("kube-api-access")


def trim(value: Any) -> Any:
    if isinstance(value, list):
        return [trim(each) for each in value if not is_token_volume(each)]
    if isinstance(value, dict):
        return {key: trim(each) for key, each in value.items() if key not in UNREAD}
    return value


def load(name: str) -> list[dict[str, Any]]:
    objects = json.loads((LOGS / f"{name}.json").read_text())["items"]
    is_read = [
        each
        for each in objects
        if each["kind"] != "Event"
        or (
            each["reason"] not in ROUTINE
            and (each["metadata"]["namespace"] == "shop" or each["reason"] == "FailedCreate")
        )
    ]
    return [trim(each) for each in is_read]


def save(name: str, objects: list[dict[str, Any]]) -> None:
    lines = ",\n".join(json.dumps(each, separators=(",", ":")) for each in objects)
    (HERE / "objects" / f"{name}.json").write_text(f'{{"kind":"List","items":[\n{lines}\n]}}\n')


save("real", load("without-plugprobe"))
save(
    "real-with-plugprobe",
    [each for each in load("with-plugprobe") if each["kind"] == "Node" or "driver-frozen" in each["metadata"]["name"]],
)
