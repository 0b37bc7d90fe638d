"""The chart of the node DaemonSet, its plain manifests and its monitoring files."""

import json
import re
import subprocess
import unittest

import yaml
from charts import ROOT, Refused, helm

CHART = ROOT / "static/chart/plugprobe-node"
WRITES = {"nodeCondition": "PluginsReady", "removeTaint": "plugprobe/not-ready:NoSchedule", "require": ["gpu"]}
POOL = {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}
EVERYTHING = WRITES | {"fullWatch": True, "localService": True}
EVERYTHING |= {key: {"enabled": True} for key in ("podMonitor", "alerts", "dashboard")}


def required(*terms):
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": list(terms)}}}


def by_kind(text):
    return {document["kind"]: document for document in yaml.safe_load_all(text) if document}


def render(values=None, name="plugprobe-node", namespace="kube-system", chart=CHART):
    return by_kind(
        helm("template", name, chart, "--namespace", namespace, "--values=-", values=yaml.safe_dump(values or {}))
    )


def as_plain(objects):
    """Without the two labels that only a release has."""
    return json.loads(
        re.sub(
            r'"app.kubernetes.io/instance": "[^"]*", |, "app.kubernetes.io/version": "[^"]*"', "", json.dumps(objects)
        )
    )


def pod(objects):
    return objects["DaemonSet"]["spec"]["template"]["spec"]


def container(objects):
    return pod(objects)["containers"][0]


def rights(values):
    rules = render(values).get("ClusterRole", {}).get("rules", [])
    return {f"{verb} {resource}" for rule in rules for verb in rule["verbs"] for resource in rule["resources"]}


def alerts(values):
    groups = render({"alerts": {"enabled": True}} | values)["PrometheusRule"]["spec"]["groups"]
    return {rule["alert"]: rule for group in groups for rule in group["rules"]}


class DaemonSet(unittest.TestCase):
    def test_passes_lint(self):
        self.assertIn("0 chart(s) failed", helm("lint", "--strict", CHART))

    def test_no_values_give_the_plain_manifest(self):
        self.assertEqual(as_plain(render()), by_kind((ROOT / "static/manifests/node.yaml").read_text()))

    def test_has_the_library_charts_version(self):
        own, library = (
            yaml.safe_load((chart / "Chart.yaml").read_text()) for chart in (CHART, CHART.parent / "plugprobe")
        )
        version = library["version"]
        self.assertEqual((own["version"], own["appVersion"]), (version, version))
        self.assertEqual(container(render())["image"], f"localhost/plugprobe:{version}")
        self.assertEqual(container(render(WRITES))["image"], f"localhost/plugprobe-cluster:{version}")

    def test_names_become_options(self):
        values = {"require": ["a.io/b,min=8", "gdp-YQ=="], "exclude": ["c-*"], "deep": ["d"], "skipProbe": ["e"]}
        values |= {"probe": ["*"], "forget": "10m"}
        self.assertEqual(
            container(render(values))["args"][1],
            "plugins:require=a.io/b,min=8,require=gdp-YQ==,exclude=c-*,deep=d,probe=*,skip-probe=e,forget=10m",
        )

    def test_full_watch_stands_for_four_values(self):
        parts = {"kubeletSockets": True, "clusterView": True, "pluginPods": True, "nodeCondition": "PluginsReady"}
        self.assertEqual(render({"fullWatch": True}), render(parts))
        self.assertEqual(
            container(render({"fullWatch": True, "nodeCondition": "GpuReady"}))["args"][-4:],
            ["--cluster-view", "--plugin-pods", "--node-condition=GpuReady", "--condition-grace=90s"],
        )

    def test_a_grace_of_zero_is_kept(self):
        self.assertIn("--condition-grace=0", container(render(WRITES | {"conditionGrace": 0}))["args"])

    def test_one_image_serves_all_values(self):
        for values in ({}, {"nodeCondition": "A"}, {"fullWatch": True}):
            with self.subTest(values):
                self.assertEqual(container(render(values | {"image": "mine"}))["image"], "mine")

    def test_the_pod_is_labelled_as_ours_and_the_selector_is_not(self):
        spec = render()["DaemonSet"]["spec"]
        self.assertEqual(spec["template"]["metadata"]["labels"]["plugprobe/watcher"], "true")
        self.assertEqual(spec["selector"], {"matchLabels": {"app": "plugprobe-node"}})

    def test_no_plugin_can_fail_the_pods_own_probes(self):
        own = container(render(WRITES | {"fullWatch": True}))
        probes = [probe for key, probe in own.items() if key.endswith("Probe")]
        self.assertEqual([probe["httpGet"]["path"] for probe in probes], ["/ping", "/ping"])

    def test_status_is_told_the_port(self):
        self.assertIn({"name": "HEALTHCHECK_PORT", "value": "9815"}, container(render({"port": 9815}))["env"])

    def test_folders_follow_the_root_but_for_device_plugins(self):
        objects = render({"kubeletRoot": "/k0s/", "extraSocketDirs": ["/pmem/", "/pmem", "/k0s/plugins"]})
        folders = {volume["hostPath"]["path"]: volume["hostPath"]["type"] for volume in pod(objects)["volumes"]}
        self.assertEqual(
            folders,
            {
                "/k0s/plugins_registry": "Directory",
                "/var/lib/kubelet/device-plugins": "Directory",
                "/k0s/plugins": "Directory",
                "/k0s/csi-plugins": "DirectoryOrCreate",
                "/pmem": "DirectoryOrCreate",
            },
        )
        mounts = [(mount["mountPath"], mount["readOnly"]) for mount in container(objects)["volumeMounts"]]
        self.assertEqual(mounts, [(path, True) for path in folders])

    def test_the_usual_values_reach_the_pod(self):
        values = {
            "podAnnotations": {"a": "1"},
            "podLabels": {"team": "b"},
            "affinity": {"podAntiAffinity": {}},
            "imagePullPolicy": "Always",
            "updateStrategy": {"type": "OnDelete"},
            "extraVolumes": [{"name": "c", "emptyDir": {}}],
            "extraVolumeMounts": [{"name": "c", "mountPath": "/c"}],
        }
        expected = render()
        expected["DaemonSet"]["spec"]["updateStrategy"] = values["updateStrategy"]
        metadata = expected["DaemonSet"]["spec"]["template"]["metadata"]
        metadata["annotations"] = values["podAnnotations"]
        metadata["labels"] |= values["podLabels"]
        pod(expected)["affinity"] |= values["affinity"]
        pod(expected)["volumes"] += values["extraVolumes"]
        container(expected)["imagePullPolicy"] = "Always"
        container(expected)["volumeMounts"] += values["extraVolumeMounts"]
        self.assertEqual(render(values), expected)

    def test_every_term_of_an_affinity_keeps_off_fargate_and_virtual_nodes(self):
        ours = [
            {"key": "eks.amazonaws.com/compute-type", "operator": "NotIn", "values": ["fargate"]},
            {"key": "type", "operator": "NotIn", "values": ["virtual-kubelet"]},
        ]
        named = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
        self.assertEqual(pod(render({"affinity": None}))["affinity"], required({"matchExpressions": ours}))
        self.assertEqual(
            pod(render({"affinity": required(POOL, named)}))["affinity"],
            required({"matchExpressions": POOL["matchExpressions"] + ours}, named | {"matchExpressions": ours}),
        )

    def test_every_object_has_the_usual_labels_and_the_releases_namespace(self):
        objects = render(EVERYTHING, "pool", "infra")
        objects["Pod"] = objects["DaemonSet"]["spec"]["template"]
        for kind, each in objects.items():
            with self.subTest(kind):
                labels = each["metadata"]["labels"]
                self.assertEqual(labels["app.kubernetes.io/name"], "plugprobe-node")
                self.assertEqual(labels["app.kubernetes.io/instance"], "pool")
                self.assertEqual(each["metadata"].get("namespace", "infra"), "infra")

    def test_the_service_stays_on_the_node(self):
        objects = render({"localService": True, "port": 9815})
        service = objects["Service"]["spec"]
        self.assertEqual(service["internalTrafficPolicy"], "Local")
        self.assertEqual(service["selector"], objects["DaemonSet"]["spec"]["selector"]["matchLabels"])
        self.assertEqual(service["ports"], [{"name": "plugprobe", "port": 9815, "targetPort": "plugprobe"}])

    def test_the_notes_remove_the_ledger_of_a_type_with_a_domain(self):
        notes = helm("install", "a", CHART, "--dry-run=client", "--set=nodeCondition=example.com/GPUReady")
        self.assertIn('{"annotations":{"example.com.ledger.plugprobe/GPUReady":null}}', notes)

    def test_a_label_cannot_hide_the_pod_from_its_selector(self):
        with self.assertRaisesRegex(Refused, "podLabels cannot set app"):
            render({"podLabels": {"app": "other"}})

    def test_the_notes_and_the_values_give_one_command_for_the_condition(self):
        notes = helm("install", "a", CHART, "--dry-run=client", "--set=fullWatch=true")
        (command,) = re.findall(r"kubectl get nodes -o name .*", (CHART / "values.yaml").read_text())
        self.assertIn(command, notes)

    def test_each_source_of_the_kubelets_view_is_one_value(self):
        resources = "/var/lib/kubelet/pod-resources"
        for key, flag, host_path, mount_path in [
            ("kubeletSockets", "--kubelet-sockets=/host/net/unix", "/proc/1/net", "/host/net"),
            ("podResources", f"--pod-resources={resources}", resources, resources),
        ]:
            objects = render({key: True})
            (volume,) = pod(objects)["volumes"][4:]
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
            ("require", ["a,min=x"]),
            ("deep", ["gpu*"]),
            ("extraSocketDirs", ["/"]),
            ("conditionGrace", "soon"),
            ("forget", "soon"),
            ("nodeCondition", "a'"),
            ("removeTaint", "a:Never"),
        ]:
            with self.subTest(key), self.assertRaisesRegex(Refused, f"(?s)schema.*{key}"):
                render({key: value})


class Upgrade(unittest.TestCase):
    def test_reused_values_may_lack_the_newer_keys_and_name_the_default_image(self):
        reused = dict.fromkeys(["probe", "forget", "localService"]) | {"image": container(render())["image"]}
        self.assertEqual(render(WRITES | reused), render(WRITES))

    def test_the_pod_keeps_its_account_and_has_a_token_only_if_it_needs_one(self):
        for is_on in (False, True):
            objects = render({"fullWatch": is_on})
            self.assertEqual(pod(objects)["serviceAccountName"], objects["ServiceAccount"]["metadata"]["name"])
            self.assertIs(pod(objects)["automountServiceAccountToken"], is_on)

    def test_a_leftover_cluster_image_is_refused_unless_it_is_empty(self):
        self.assertEqual(render(WRITES | {"clusterImage": ""}), render(WRITES))
        with self.assertRaisesRegex(Refused, "clusterImage is no longer used: name that image in image"):
            render(WRITES | {"clusterImage": "example.com/plugprobe-cluster:0.2.0"})


class Access(unittest.TestCase):
    def test_rights_follow_values(self):
        view = {f"{verb} {kind}" for verb in ("list", "watch") for kind in ("csinodes", "resourceslices", "nodes")}
        node = {"list nodes", "watch nodes"}
        writer = node | {"create events"}
        for values, expected in [
            ({"kubeletSockets": True, "deep": ["gpu"]}, set()),
            ({"clusterView": True}, view),
            ({"pluginPods": True}, node | {"list pods", "watch pods", "get daemonsets"}),
            ({"nodeCondition": "A"}, writer | {"patch nodes/status"}),
            ({"removeTaint": "a", "require": ["gpu"]}, writer | view | {"patch nodes"}),
        ]:
            with self.subTest(values):
                self.assertEqual(rights(values), expected)

    def test_a_taint_waits_for_the_clusters_view(self):
        self.assertIn("--cluster-view", container(render({"removeTaint": "a", "require": ["gpu"]}))["args"])

    def test_all_flags_give_the_plain_rights_and_policy(self):
        plain = by_kind(
            "\n---\n".join((ROOT / f"static/cluster/node-{name}.yaml").read_text() for name in ("access", "policy"))
        )
        rendered = as_plain(render(WRITES | {"fullWatch": True}))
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
        command = ["promtool", "test", "rules", *(ROOT / "tests/chart").glob("*alerts_test.yaml")]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_each_alert_links_to_a_row(self):
        page = (ROOT / "docs/troubleshooting.md").read_text()
        anchors = set(re.findall(r'<a id="([a-z-]+)"></a>', page))
        codes = set(re.findall(r"^\|[^|]*`([a-z-]+)` \| [2-4] \|", page, re.MULTILINE))
        self.assertLessEqual({"missing", "unregistered"}, codes)
        values = {"alerts": {"enabled": True, "kubelet": True, "runbookUrl": "https://example.com/page"}}
        for rule in alerts(values).values():
            url, anchor = rule["annotations"]["runbook_url"].split("#")
            self.assertEqual(url, "https://example.com/page")
            self.assertLessEqual(codes if anchor == "{{ $labels.code }}" else {anchor}, anchors)

    def test_the_tested_rules_arrive_whole_and_the_kubelets_only_if_asked_for(self):
        own, kubelet = (
            yaml.safe_load((CHART / f"files/{name}.yaml").read_text())["groups"]
            for name in ("alerts", "kubelet-alerts")
        )
        for wanted, groups in [(False, own), (True, own + kubelet)]:
            rules = render({"alerts": {"enabled": True, "kubelet": wanted}})["PrometheusRule"]
            self.assertEqual(rules["spec"], {"groups": groups})
        with self.assertRaisesRegex(Refused, "needs alerts.enabled"):
            render({"alerts": {"kubelet": True}})

    def test_a_release_for_some_nodes_misses_a_pod_only_where_it_had_one(self):
        for values in ({"nodeSelector": {"pool": "gpu"}}, {"affinity": required(POOL)}, {"tolerations": []}):
            with self.subTest(values):
                self.assertIn("and on (node) max_over_time(up{", alerts(values)["PlugprobeNoPod"]["expr"])

    def test_an_affinity_that_leaves_out_no_node_weakens_no_alert(self):
        preferred = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}}
        self.assertEqual(alerts({"affinity": preferred}), alerts({}))

    def test_pod_monitor_finds_the_port(self):
        objects = render({"podMonitor": {"enabled": True, "labels": {"release": "prometheus"}}})
        monitor = objects["PodMonitor"]
        self.assertEqual(monitor["metadata"]["labels"]["release"], "prometheus")
        self.assertEqual(monitor["spec"]["selector"], objects["DaemonSet"]["spec"]["selector"])
        self.assertEqual(monitor["spec"]["podMetricsEndpoints"][0]["port"], container(objects)["ports"][0]["name"])

    def test_dashboard_arrives_whole(self):
        (text,) = render({"dashboard": {"enabled": True}})["ConfigMap"]["data"].values()
        self.assertEqual(json.loads(text), json.loads((CHART / "files/dashboard.json").read_text()))
