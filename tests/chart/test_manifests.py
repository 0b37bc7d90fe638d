"""The plain manifests must not drift from the chart, nor either from the crate's version."""

import re
import tomllib
import unittest

import yaml
from charts import ROOT, bare, pod, render


def manifest(name):
    spec = yaml.safe_load((ROOT / f"static/manifests/{name}.yaml").read_text())["spec"]
    return spec.get("template", {"spec": spec})["spec"]


def documented_containers():
    page = (ROOT / "docs/sidecar.md").read_text()
    return yaml.safe_load(re.search(r"```yaml\n(containers:.*?)```", page, re.DOTALL)[1])


def timing(probe):
    return probe.get("periodSeconds", 10), probe.get("timeoutSeconds", 1), probe.get("failureThreshold", 3)


class Recipes(unittest.TestCase):
    def test_a_hung_sidecar_is_gone_in_half_the_time_that_the_plugin_is_given(self):
        for name, spec in {"docs": documented_containers(), "manifest": manifest("sidecar"), "chart": pod()}.items():
            with self.subTest(name):
                plugin, sidecar = spec["containers"]
                period, timeout, failures = timing(plugin["livenessProbe"])
                soonest = (failures - 1) * max(period, timeout) + timeout
                period, timeout, failures = timing(sidecar["livenessProbe"])
                # The kubelet waits at least two seconds before SIGKILL.
                grace = max(2, sidecar["livenessProbe"].get("terminationGracePeriodSeconds", 30))
                self.assertLessEqual(failures * max(period, timeout) + timeout + grace, soonest / 2)
                self.assertEqual(sidecar["livenessProbe"]["httpGet"], {"path": "/ping", "port": 51515})
                for service in ("startup", "liveness", "readiness"):
                    self.assertEqual(plugin[f"{service}Probe"]["grpc"]["service"], service)

    def test_each_shipped_gate_gives_up_and_leaves_its_reason_in_the_pods_status(self):
        documents = (
            each for path in ROOT.glob("static/[mc]*/*gate.yaml") for each in yaml.safe_load_all(path.read_text())
        )
        pods = [each["spec"] for each in documents if each["kind"] == "Pod"]
        self.assertEqual(len(pods), 3)
        for spec in [*pods, pod({"clientImage": "client"}, name="driver-client")]:
            (gate,) = spec["initContainers"]
            self.assertEqual(
                (gate["name"], gate["terminationMessagePolicy"]), ("plugprobe-gate", "FallbackToLogsOnError")
            )
            self.assertIn("--deadline=10m", gate["args"])


class Manifests(unittest.TestCase):
    def assert_same(self, plain, rendered, *keys):
        self.assertEqual({key: plain[key] for key in keys}, {key: rendered[key] for key in keys})

    def test_sidecar_has_the_charts_defaults(self):
        plain, rendered = manifest("sidecar"), pod()
        (plugin, sidecar), (chart_plugin, chart_sidecar) = (
            plain["containers"],
            rendered["containers"],
        )
        self.assert_same(plugin, chart_plugin, "startupProbe", "livenessProbe", "readinessProbe")
        self.assert_same(
            sidecar,
            chart_sidecar,
            "image",
            "ports",
            "livenessProbe",
            "resources",
            "securityContext",
            "volumeMounts",
        )
        self.assertLessEqual(set(sidecar["args"]), set(chart_sidecar["args"]))
        self.assertEqual(plain["volumes"], rendered["volumes"][2:])

    def test_gate_has_the_charts_defaults(self):
        plain, rendered = (
            manifest("gate"),
            pod({"clientImage": "client"}, name="driver-client"),
        )
        gate, chart_gate = plain["initContainers"][0], rendered["initContainers"][0]
        self.assert_same(gate, chart_gate, "image", "resources", "securityContext", "volumeMounts")
        self.assertEqual(plain["volumes"], rendered["volumes"])

    def test_restricted_gate_has_the_charts_defaults(self):
        (gate,) = manifest("restricted-gate")["initContainers"]
        template = 'gates: {{ include "plugprobe.gate" (dict "driver" "a" "check" .Values.check) | nindent 2 }}'
        (rendered,) = render({"check": gate["args"][1]}, chart=bare(template))
        self.assert_same(gate, rendered["gates"][0], "image", "resources", "securityContext")

    def test_exec_probes_run_the_installed_file_and_answer_in_time(self):
        spec = manifest("exec-probe")
        for name in ("startupProbe", "livenessProbe", "readinessProbe"):
            probe = spec["containers"][0][name]
            program, *_, timeout = probe["exec"]["command"]
            self.assertEqual(spec["initContainers"][0]["args"], ["install", program])
            self.assertLess(
                int(re.fullmatch(r"--timeout=(\d+)s", timeout)[1]),
                probe["timeoutSeconds"],
            )

    def test_everything_names_the_crates_version(self):
        version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
        library = yaml.safe_load((ROOT / "static/chart/plugprobe/Chart.yaml").read_text())
        self.assertEqual((library["version"], library["appVersion"]), (version, version))
        self.assertEqual(pod()["containers"][1]["image"], f"localhost/plugprobe:{version}")
        pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("static/**/*.md")]
        for path in [*pages, *ROOT.glob("static/**/*.yaml")]:
            with self.subTest(path.name):
                tags = re.findall(r"/plugprobe(?:-cluster:|:|-node-)(\d[\d.]*\d)", path.read_text())
                self.assertLessEqual(set(tags), {version})
