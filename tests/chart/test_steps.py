"""The steps of docs/chart.md, on charts that are shaped like real drivers'. tests/e2e/cases/chart-steps.sh runs the pods."""

import unittest

import steps
from charts import example, pod


class Steps(unittest.TestCase):
    def test_each_plugin_is_probed_through_a_sidecar_of_its_own(self):
        for shape in ("nfs", "ebs", "gpu"):
            with self.subTest(shape):
                chart = example().parent / shape
                steps.follow(shape, chart)
                spec = pod({}, "--values", chart / "steps.yaml", chart=chart, name=shape)
                plugins = [each for each in spec["containers"] if each["name"] in steps.SHAPES[shape][0]]
                sidecars = [each for each in spec["containers"] if each["name"].startswith("plugprobe")]
                ports = [each["ports"][0]["containerPort"] for each in sidecars]
                self.assertEqual([each["livenessProbe"]["grpc"]["port"] for each in plugins], ports)
                self.assertEqual(len(set(ports)), len(steps.SHAPES[shape][0]))
                mounted = {mount["name"] for each in spec["containers"] for mount in each["volumeMounts"]}
                self.assertEqual(sorted(volume["name"] for volume in spec["volumes"]), sorted(mounted))
