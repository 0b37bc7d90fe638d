"""Renders copies of the charts, so that nothing is written into the checkout."""

import atexit
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]


class Refused(Exception):
    """Helm's message."""


def helm(*arguments, values=""):
    result = subprocess.run(
        ["helm", *map(str, arguments)],
        input=values,
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        raise Refused(result.stderr + result.stdout)
    return result.stdout


@cache
def example():
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    shutil.copytree(ROOT / "static/chart", folder, dirs_exist_ok=True)
    helm("dependency", "update", "--skip-refresh", folder / "example")
    return folder / "example"


def bare(template=None):
    """The example with no values file, and with other templates if given."""
    chart = Path(tempfile.mkdtemp(dir=example().parent))
    shutil.copytree(
        example(),
        chart,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns("values.yaml"),
    )
    if template:
        shutil.rmtree(chart / "templates")
        (chart / "templates").mkdir()
        (chart / "templates/only.yaml").write_text(template)
    return chart


def render(values=None, *flags, chart=None):
    output = helm(
        "template",
        "driver",
        chart or example(),
        "--values=-",
        *flags,
        values=yaml.safe_dump(values or {}),
    )
    return [document for document in yaml.safe_load_all(output) if document]


def pod(values=None, *flags, chart=None, name="driver"):
    daemon_sets = [document for document in render(values, *flags, chart=chart) if document["kind"] == "DaemonSet"]
    return next(each for each in daemon_sets if each["metadata"]["name"] == name)["spec"]["template"]["spec"]
