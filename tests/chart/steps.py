"""Follows the steps of docs/chart.md, with the page's own lines, on a copy of a driver's chart.

    steps.py SHAPE FOLDER [SOURCE]    FOLDER must be beside a copy of the library chart

It leaves the values of the last step in FOLDER/steps.yaml.
"""

import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path

HERE = Path(__file__).resolve().parent
PAGE = (HERE.parents[1] / "docs/chart.md").read_text()
DEPENDENCY, SCHEMA, VARIABLE, CONTAINER, VOLUMES, VALUES = (
    textwrap.dedent(block) for block in re.findall(r"^   ```\w+\n(.*?)^   ```$", PAGE, re.DOTALL | re.MULTILINE)
)

# What a reader puts in: for each plugin's container the start of the dict, and then any further values.
SHAPES = {
    "nfs": ({"nfs": '"driver" "nfs.example.com" "check" "csi:nfs.example.com"'}, "hostNetwork: true\nport: 9816\n"),
    "ebs": ({"ebs-plugin": '"driver" "ebs.example.com" "check" "csi:ebs.example.com"'}, ""),
    "gpu": (
        {
            "domains": '"driver" "domain.gpu.example.com"',
            "gpus": '"driver" "card.gpu.example.com" "index" 1',
            "devices": '"driver" "gpu" "check" "device:/var/lib/kubelet/device-plugins/vendor-*.sock" "index" 2',
        },
        "",
    ),
    "dra-example": ({"plugin": '"driver" (include "dra-example-driver.driverName" .)'}, ""),
}


def follow(shape, chart, source=None):
    plugins, values = SHAPES[shape]
    subprocess.run(["cp", "-rL", "--no-preserve=mode", source or HERE / "shapes" / shape, chart], check=True)
    with (chart / "Chart.yaml").open("a") as file:
        file.write(DEPENDENCY)
    subprocess.run(["helm", "dependency", "update", "--skip-refresh", chart], check=True, stdout=subprocess.DEVNULL)
    if (path := chart / "values.schema.json").exists():
        schema = json.loads(path.read_text())
        schema["properties"] |= json.loads("{" + SCHEMA + "}")
        path.write_text(json.dumps(schema))

    (template,) = (path for path in (chart / "templates").iterdir() if "kind: DaemonSet" in path.read_text())
    lines = template.read_text().splitlines()
    remove(lines, "- name: liveness-probe")
    for place, (container, arguments) in enumerate(plugins.items()):
        add_sidecar(lines, container, arguments, f"$probe{place}")
    template.write_text("\n".join(lines) + "\n")
    (chart / "steps.yaml").write_text(VALUES + textwrap.indent(values, "  "))


def add_sidecar(lines, container, arguments, variable):
    def filled(step, spaces):
        """The page's numbers are for a list whose dashes have 8 spaces before them."""
        step = re.sub(r"nindent (\d+)", lambda found: f"nindent {int(found[1]) - 8 + spaces}", step)
        return step.replace("$probe", variable).replace('"driver" "gpu.example.com"', arguments).splitlines()

    start, _ = block(lines, "containers:")
    lines[start:start] = filled(VARIABLE, 0)[:-1]
    remove(lines, "livenessProbe:", *block(lines, f"- name: {container}"))
    start, end = block(lines, f"- name: {container}")
    spaces = indent(lines[start])
    lines[end:end] = [" " * spaces + line for line in filled(CONTAINER, spaces)]
    start, _ = block(lines, "volumes:")
    first = next(line for line in lines[start:] if line.lstrip().startswith("- "))
    lines[start + 1 : start + 1] = filled(VOLUMES, indent(first))[1:]


def indent(line):
    return len(line) - len(line.lstrip())


def block(lines, head, start=0, end=None):
    """The range of the line `head` and of the lines that are indented under it, or None."""
    first = next((place for place in range(start, end or len(lines)) if lines[place].strip() == head), None)
    if first is None:
        return None
    after = (place for place in range(first + 1, len(lines)) if indent(lines[place]) <= indent(lines[first]))
    return first, next(after, len(lines))


def remove(lines, head, *within):
    if found := block(lines, head, *within):
        del lines[slice(*found)]


if __name__ == "__main__":
    follow(sys.argv[1], *map(Path, sys.argv[2:]))
