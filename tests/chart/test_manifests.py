"""The plain manifests must not drift from the chart, nor either from the crate's version."""

import re
import tomllib
import unittest

import yaml
from charts import ROOT, pod


def manifest(name):
    spec = yaml.safe_load((ROOT / f"static/manifests/{name}.yaml").read_text())["spec"]
    return spec.get("template", {"spec": spec})["spec"]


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
        self.assertEqual(
            manifest("exec-probe")["initContainers"][0]["image"],
            f"localhost/plugprobe:{version}",
        )
