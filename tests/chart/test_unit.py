"""The systemd units, as systemd's own analyser sees them. tests/e2e/cases/systemd.sh runs them."""

import subprocess
import tempfile
import unittest
from pathlib import Path

from charts import ROOT

UNITS = ("plugprobe.service", "plugprobe@.service")


def text_of(name):
    return (ROOT / "static/systemd" / name).read_text()


def analyze(name, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        unit = Path(folder, name.replace("@", "@driver"))
        # The analyser wants the program to exist.
        unit.write_text(text_of(name).replace("/usr/local/bin/plugprobe", "/bin/true"))
        return subprocess.run(
            ["systemd-analyze", *arguments, unit],
            capture_output=True,
            text=True,
            check=False,
        )


class Units(unittest.TestCase):
    def test_verify_with_no_warning(self):
        for name in UNITS:
            result = analyze(name, "verify")
            self.assertEqual(result.returncode, 0, result.stderr)
            # An unknown key is only a warning, and the machine's own units may have theirs.
            self.assertNotIn("plugprobe", result.stderr)

    def test_exposure_is_at_most_two_out_of_ten(self):
        for name in UNITS:
            result = analyze(name, "security", "--offline=true", "--threshold=20")
            self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_both_have_the_same_sandbox(self):
        plain, template = (
            [
                line
                for line in text_of(name).split("Restart=always")[1].split("[Install]")[0].splitlines()
                if line[:1] != "#"
            ]
            for name in UNITS
        )
        self.assertEqual(plain, [line.replace("-%i", "") for line in template])
