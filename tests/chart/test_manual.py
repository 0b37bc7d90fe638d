"""The manual's links lead somewhere, its commands and values work, and it leaves out no flag, code or value."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import manual
import yaml
from charts import ROOT, helm, pod

NODE_CHART = ROOT / "static/chart/plugprobe-node"
NODE_VALUES = yaml.safe_load((NODE_CHART / "values.yaml").read_text())


def starting(*start):
    found = [command for command in manual.commands() if tuple(command[2][: len(start)]) == start]
    assert found, f"the manual has no command {start}"
    return found


def links(source):
    for target in re.findall(r"\]\((?!https://)([^)]+)\)", manual.prose(source)):
        path, _, anchor = target.partition("#")
        yield (source.parent / path).resolve() if path else source, anchor


def chart_folder(name):
    """The chart that a command names, by its folder or by where it is published."""
    return ROOT / re.sub(r"^oci://.*/charts/", "static/chart/", name)


def daemon_set(*arguments, values=""):
    documents = yaml.safe_load_all(helm("template", *arguments, values=values))
    return next(document for document in documents if document and document["kind"] == "DaemonSet")


class Links(unittest.TestCase):
    def test_each_leads_to_a_file_and_a_heading(self):
        for source in manual.PAGES:
            for target, anchor in links(source):
                with self.subTest(page=source.name, target=target.name, anchor=anchor):
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, manual.anchors(target))

    def test_each_page_can_be_reached_from_the_readme(self):
        reached = [ROOT / "README.md"]
        for source in reached:
            reached += {target for target, _ in links(source) if target in manual.PAGES} - set(reached)
        self.assertEqual(sorted(reached), sorted(manual.PAGES))


class Examples(unittest.TestCase):
    def assert_runs(self, arguments):
        """With no plugin there, a check may fail. But exit 1 is a refusal of the command line."""
        code, output = manual.run(arguments)
        self.assertIn(code, (0, 2, 3, 4), output)
        self.assertNotIn("has no effect", output)

    def assert_installs(self, *arguments, values=""):
        container = daemon_set(*arguments, values=values)["spec"]["template"]["spec"]["containers"][0]
        if any(word.startswith(manual.API_FLAGS) for word in container["args"]):
            self.assertIn("/plugprobe-cluster:", container["image"])
        self.assert_runs(container["args"])

    def test_plugprobe_runs_each_command(self):
        inside = [
            (name, line, words[words.index("--") + 1 :]) for name, line, words in starting("kubectl") if "--" in words
        ]
        for name, line, words in starting("plugprobe") + inside:
            with self.subTest(page=name, line=line):
                self.assertEqual(Path(words[0]).name, "plugprobe")
                self.assert_runs(words[1:])

    def test_each_helm_line_gives_a_pod_that_starts(self):
        for name, line, words in starting("helm", "install") + starting("helm", "upgrade"):
            with self.subTest(page=name, line=line):
                # values.yaml is the page's first block of YAML.
                saved = next((text for page, _, text in manual.blocks("yaml") if page == name), "")
                # `helm template` has no release to upgrade, and refuses the flags for that.
                release, chart, *rest = (word for word in words[2:] if word not in ("--install", "--reuse-values"))
                flags = ("-" if word == "values.yaml" else word for word in rest)
                self.assert_installs(release, chart_folder(chart), *flags, values=saved)

    def test_each_block_of_yaml_renders_or_runs(self):
        for name, _, text in manual.blocks("yaml"):
            # The end-to-end tests put that one into a real driver's template.
            if "{{-" in text:
                continue
            with self.subTest(page=name, text=text):
                document = yaml.safe_load(text)
                if isinstance(document, list):
                    continue
                if document.keys() & NODE_VALUES.keys():
                    self.assert_installs("plugprobe-node", NODE_CHART, "--values=-", values=text)
                if "plugprobe" in document:
                    self.assert_runs(pod({"plugprobe": document["plugprobe"]})["containers"][1]["args"])
                for container in document.get("initContainers", []) + document.get("containers", []):
                    if "args" in container:
                        self.assert_runs(container["args"])
                    if probe := container.get("livenessProbe", {}).get("exec"):
                        self.assert_runs(probe["command"][1:])

    def test_other_commands_parse_and_name_what_exists(self):
        targets = subprocess.check_output(["make", "--silent", "help"], cwd=ROOT, text=True)
        targets = {line.split()[0] for line in targets.splitlines()}
        for name, line, words in manual.commands():
            with self.subTest(page=name, line=line):
                subprocess.run(["bash", "-n", "-c", line], check=True)
                for path in (word for word in words if word.startswith(("static/", "tests/"))):
                    self.assertTrue((ROOT / path).exists(), path)
                if words[0] == "make":
                    self.assertIn(words[1], targets)

    def test_kubectl_names_what_the_readme_installs(self):
        _, _, words = starting("helm", "install")[0]
        installed = daemon_set(words[2], chart_folder(words[3]), *words[4:])
        metadata, labels = installed["metadata"], installed["spec"]["template"]["metadata"]["labels"]
        lines = "\n".join(line for _, line, _ in manual.commands() if re.search("kubectl (?!plugprobe)", line))
        self.assertEqual(set(re.findall(r"daemonset/(\S+)", lines)), {metadata["name"]})
        self.assertEqual(set(re.findall(r" -n (\S+)", lines)), {metadata["namespace"]})
        self.assertEqual(set(re.findall(r" -l app=(\S+)", lines)), {labels["app"]})


class Kubectl(unittest.TestCase):
    def setUp(self):
        manual.require("kubectl", shutil.which("kubectl"))
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        config = {
            "clusters": [{"name": "own", "cluster": {"server": f"http://{manual.server()}"}}],
            "contexts": [{"name": "own", "context": {"cluster": "own"}}],
            "current-context": "own",
        }
        (self.home / "config").write_text(json.dumps(config))

    def output(self, *command):
        environment = {"PATH": os.environ["PATH"], "HOME": self.home, "KUBECONFIG": self.home / "config"}
        return subprocess.check_output(command, env=environment, text=True, timeout=60)

    def patched(self, words):
        (self.home / "node.json").write_text(json.dumps(manual.NODES[1]))
        self.assertIn("--subresource=status", words)
        patch = words[words.index("-p") + 1]
        return json.loads(
            self.output("kubectl", "patch", "--local", "-f", self.home / "node.json", "-p", patch, "-ojson")
        )

    def test_uninstalling_removes_our_condition_and_its_ledger_alone(self):
        ((_, _, words),) = starting("kubectl", "get", "nodes", "-o", "name")
        node = self.patched(words)
        self.assertEqual([condition["type"] for condition in node["status"]["conditions"]], ["Ready"])
        self.assertEqual(node["metadata"]["annotations"], {"theirs": "kept"})


class Coverage(unittest.TestCase):
    def assert_names(self, name, words):
        self.assertTrue(words)
        spans = " ".join(re.findall(r"`([^`\n]+)`", manual.prose(ROOT / "docs" / name)))
        self.assertEqual(set(words) - set(re.findall(r"[\w-]+", spans)), set(), f"missing in {name}")

    def test_the_reference_has_each_flag_and_option(self):
        commands = ("serve", "check", "wait", "list", "status")
        text = "".join(subprocess.check_output([manual.binary(), command, "--help"], text=True) for command in commands)
        self.assert_names("reference.md", re.findall(r"^  (--[\w-]+)", text, re.MULTILINE))
        self.assert_names(
            "reference.md", re.findall(r"[\w-]+", " ".join(re.findall(r"options: ((?:[\w-]+,\s+)*[\w-]+)", text)))
        )

    def test_the_reference_has_each_metric(self):
        source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.rs"))
        self.assert_names("reference.md", re.findall(r'"(plugprobe_\w+)"', source))

    def test_troubleshooting_has_a_place_for_each_code(self):
        codes = set(re.findall(r'Self::\w+ => "([a-z-]+)"', (ROOT / "src/verdict.rs").read_text()))
        self.assertIn("claim-error", codes)
        self.assertEqual(codes - manual.anchors(ROOT / "docs/troubleshooting.md"), set())

    def test_each_chart_value_is_on_its_page(self):
        self.assert_names("node.md", NODE_VALUES)
        self.assert_names(
            "chart.md",
            json.loads((ROOT / "static/chart/plugprobe/values.schema.json").read_text())["properties"].keys()
            - {"global"},
        )

    def test_each_alert_is_on_its_page(self):
        rules = "".join(path.read_text() for path in NODE_CHART.glob("*/*.yaml"))
        self.assert_names("alerts.md", re.findall(r"alert: (\w+)", rules))
