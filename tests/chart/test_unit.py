"""The systemd unit, as systemd's own analyser sees it."""

import subprocess
import tempfile
import unittest
from pathlib import Path

from charts import ROOT


def analyze(*arguments):
    text = (ROOT / "static/systemd/plugprobe.service").read_text()
    with tempfile.TemporaryDirectory() as folder:
        unit = Path(folder, "plugprobe.service")
        # The analyser wants the program to exist.
        unit.write_text(text.replace("/usr/local/bin/plugprobe", "/bin/true"))
        return subprocess.run(
            ["systemd-analyze", *arguments, unit],
            capture_output=True,
            text=True,
            check=False,
        )


class Unit(unittest.TestCase):
    def test_verifies_with_no_warning(self):
        result = analyze("verify")
        self.assertEqual(result.returncode, 0, result.stderr)
        # An unknown key is only a warning, and the machine's own units may have theirs.
        self.assertNotIn("plugprobe", result.stderr)

    def test_exposure_is_at_most_two_out_of_ten(self):
        result = analyze("security", "--offline=true", "--threshold=20")
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
