"""The chart of the node DaemonSet, its plain manifests and its monitoring files."""

import json
import re
import subprocess
import unittest

import yaml
from charts import ROOT, Refused, helm

CHART = ROOT / "static/chart/plugprobe-node"
WRITES = {"nodeCondition": "PluginsReady", "removeTaint": "plugprobe/not-ready:NoSchedule", "require": ["gpu"]}


def by_kind(text):
    return {document["kind"]: document for document in yaml.safe_load_all(text) if document}


def render(values=None, name="plugprobe-node", namespace="kube-system"):
    return by_kind(
        helm("template", name, CHART, "--namespace", namespace, "--values=-", values=yaml.safe_dump(values or {}))
    )


def container(objects):
    return objects["DaemonSet"]["spec"]["template"]["spec"]["containers"][0]


class DaemonSet(unittest.TestCase):
    def test_passes_lint(self):
        self.assertIn("0 chart(s) failed", helm("lint", "--strict", CHART))

    def test_no_values_give_the_plain_manifest(self):
        self.assertEqual(render(), by_kind((ROOT / "static/manifests/node.yaml").read_text()))

    def test_has_the_library_charts_version(self):
        own, library = (
            yaml.safe_load((chart / "Chart.yaml").read_text()) for chart in (CHART, CHART.parent / "plugprobe")
        )
        version = library["version"]
        self.assertEqual((own["version"], own["appVersion"]), (version, version))
        self.assertEqual(container(render())["image"], f"localhost/plugprobe:{version}")
        self.assertEqual(container(render(WRITES))["image"], f"localhost/plugprobe-cluster:{version}")

    def test_names_become_options(self):
        args = container(render({"require": ["a", "b"], "exclude": ["c-*"]}))["args"]
        self.assertEqual(args[1], "plugins:require=a,require=b,exclude=c-*")

    def test_each_source_of_the_kubelets_view_is_one_value(self):
        resources = "/var/lib/kubelet/pod-resources"
        for key, flag, host_path, mount_path in [
            ("kubeletSockets", "--kubelet-sockets=/host/net/unix", "/proc/1/net", "/host/net"),
            ("podResources", f"--pod-resources={resources}", resources, resources),
        ]:
            objects = render({key: True})
            (volume,) = objects["DaemonSet"]["spec"]["template"]["spec"]["volumes"][4:]
            self.assertEqual(volume["hostPath"], {"path": host_path, "type": "Directory"})
            self.assertEqual(container(objects)["args"][-1], flag)
            self.assertEqual(
                container(objects)["volumeMounts"][4:],
                [{"name": volume["name"], "mountPath": mount_path, "readOnly": True}],
            )

    def test_a_taint_needs_a_plugin_to_wait_for(self):
        with self.assertRaisesRegex(Refused, "removeTaint needs require"):
            render({"removeTaint": "plugprobe/not-ready"})

    def test_schema_names_the_bad_key(self):
        for key, value in [
            ("required", ["a"]),
            ("require", ["a,b"]),
            ("nodeCondition", "a'"),
            ("removeTaint", "a:Never"),
        ]:
            with self.subTest(key), self.assertRaisesRegex(Refused, f"(?s)schema.*{key}"):
                render({key: value})


class Access(unittest.TestCase):
    def test_all_flags_give_the_plain_rights_and_policy(self):
        plain = by_kind(
            "\n---\n".join((ROOT / f"static/cluster/node-{name}.yaml").read_text() for name in ("access", "policy"))
        )
        rendered = render(WRITES | {"fullWatch": True})
        self.assertEqual(rendered.keys() - plain.keys(), {"DaemonSet"})
        self.assertEqual({kind: rendered[kind] for kind in plain}, plain)

    def test_the_view_alone_writes_nothing(self):
        objects = render({"clusterView": True})
        self.assertEqual(objects.keys(), {"DaemonSet", "ServiceAccount", "ClusterRole", "ClusterRoleBinding"})
        self.assertLessEqual(
            {verb for rule in objects["ClusterRole"]["rules"] for verb in rule["verbs"]}, {"get", "list", "watch"}
        )

    def test_policy_follows_account_condition_and_taint(self):
        objects = render(WRITES | {"nodeCondition": "GpuReady", "removeTaint": "a.io/b:NoExecute"}, "pool", "infra")
        policy = objects["ValidatingAdmissionPolicy"]["spec"]
        variables = {variable["name"]: variable["expression"] for variable in policy["variables"]}
        self.assertEqual((variables["conditionType"], variables["taintKey"]), ("'GpuReady'", "'a.io/b'"))
        self.assertIn("'system:serviceaccount:infra:pool'", policy["matchConditions"][0]["expression"])
        self.assertEqual(objects["ValidatingAdmissionPolicyBinding"]["spec"]["policyName"], "pool")


class Monitoring(unittest.TestCase):
    def test_alerts_fire_when_they_should(self):
        command = ["promtool", "test", "rules", ROOT / "tests/chart/alerts_test.yaml"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_each_alert_links_to_a_row(self):
        page = (ROOT / "docs/troubleshooting.md").read_text()
        anchors = set(re.findall(r'<a id="([a-z-]+)"></a>', page))
        codes = set(re.findall(r"^\|[^|]*`([a-z-]+)` \| [2-4] \|", page, re.MULTILINE))
        self.assertLessEqual({"missing", "unregistered"}, codes)
        rules = render({"alerts": {"enabled": True, "runbookUrl": "https://example.com/page"}})["PrometheusRule"]
        for rule in rules["spec"]["groups"][0]["rules"]:
            url, anchor = rule["annotations"]["runbook_url"].split("#")
            self.assertEqual(url, "https://example.com/page")
            self.assertLessEqual(codes if anchor == "{{ $labels.code }}" else {anchor}, anchors)

    def test_pod_monitor_finds_the_port(self):
        objects = render({"podMonitor": {"enabled": True, "labels": {"release": "prometheus"}}})
        monitor = objects["PodMonitor"]
        self.assertEqual(monitor["metadata"]["labels"], {"release": "prometheus"})
        self.assertEqual(monitor["spec"]["selector"], objects["DaemonSet"]["spec"]["selector"])
        self.assertEqual(monitor["spec"]["podMetricsEndpoints"][0]["port"], container(objects)["ports"][0]["name"])

    def test_dashboard_arrives_whole(self):
        (text,) = render({"dashboard": {"enabled": True}})["ConfigMap"]["data"].values()
        self.assertEqual(json.loads(text), json.loads((CHART / "files/dashboard.json").read_text()))
