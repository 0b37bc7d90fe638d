"""Opens dist/release/ as its users would. `make test-release` builds it first."""

import hashlib
import json
import os
import platform
import subprocess
import tarfile
import tempfile
import tomllib
import unittest
from pathlib import Path

import yaml

RELEASE = Path("dist/release").absolute()
VERSION = tomllib.loads(Path("Cargo.toml").read_text())["package"]["version"]
ARCHITECTURES = {"plugprobe": ["amd64", "arm64", "armv7", "riscv64"], "plugprobe-cluster": ["amd64", "arm64"]}
OWN_ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
NAMES = [f"{flavour}-{VERSION}-linux-{arch}" for flavour, each in ARCHITECTURES.items() for arch in each]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def blob(image, descriptor):
    return image.extractfile("blobs/" + descriptor["digest"].replace(":", "/"))


class Release(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def assert_holds(self, archive, prefix, name):
        for member, file in (("plugprobe", name), ("NOTICES", f"{name}.notices.txt"), ("LICENSE", "LICENSE")):
            self.assertTrue(archive.extractfile(prefix + member).read() == (RELEASE / file).read_bytes(), file)
        self.assertEqual(archive.getmember(prefix + "plugprobe").mode & 0o777, 0o755)

    def test_every_file_has_its_checksum(self):
        checked = run("sha256sum", "--check", "SHA256SUMS", cwd=RELEASE).splitlines()
        self.assertEqual(len(checked), len(list(RELEASE.iterdir())) - 1)

    def test_packing_again_gives_the_same_bytes(self):
        run("static/release/dist", self.folder / "again", umask=0o077)
        self.assertEqual((self.folder / "again/SHA256SUMS").read_text(), (RELEASE / "SHA256SUMS").read_text())

    def test_archives_hold_the_binary_and_its_notices(self):
        for name in NAMES:
            with self.subTest(name), tarfile.open(RELEASE / f"{name}.tar.gz") as archive:
                self.assert_holds(archive, f"{name}/", name)

    def test_each_platform_of_an_image_has_its_own_binary_and_notices(self):
        for flavour, expected in ARCHITECTURES.items():
            with self.subTest(flavour), tarfile.open(RELEASE / f"{flavour}-{VERSION}.oci.tar") as image:
                [index] = json.load(image.extractfile("index.json"))["manifests"]
                found = []
                for manifest in json.load(blob(image, index))["manifests"]:
                    arch = manifest["platform"]["architecture"]
                    found.append(arch + manifest["platform"]["variant"] if arch == "arm" else arch)
                    [layer] = json.load(blob(image, manifest))["layers"]
                    with tarfile.open(fileobj=blob(image, layer)) as files:
                        self.assert_holds(files, "", f"{flavour}-{VERSION}-linux-{found[-1]}")
                        self.assertEqual(files.getmember("livenessprobe").linkname, "plugprobe")
                self.assertEqual(found, expected)

    def test_every_component_has_a_licence_and_a_notice(self):
        for name in NAMES:
            notices = (RELEASE / f"{name}.notices.txt").read_text()
            parts = json.loads((RELEASE / f"{name}.cdx.json").read_text())["components"]
            licences = {part["name"]: part["licenses"][0]["expression"] for part in parts}
            self.assertEqual(licences["libyaml-safer"], "MIT")
            self.assertEqual("ring" in licences, "cluster" in name)
            for part, licence in licences.items():
                self.assertTrue(licence and f"\n{part} (" in notices, f"{part} in {name}")
            for holder in ("Rich Felker", "The Rust Project Developers", "h2 authors"):
                self.assertTrue(holder in notices, f"{holder} in {name}")

    def test_helm_reads_every_chart(self):
        charts = {path.parent.name for path in Path("static/chart").glob("*/Chart.yaml")} - {"example"}
        self.assertEqual({path.name for path in RELEASE.glob("*.tgz")}, {f"{name}-{VERSION}.tgz" for name in charts})
        for chart in RELEASE.glob("*.tgz"):
            run("helm", "lint", "--quiet", chart)

    def test_the_charts_and_the_plain_manifest_name_the_registrys_images(self):
        registry = "registry.example.com:5000/team"
        run("static/release/charts", self.folder, env=os.environ | {"REGISTRY": registry + "/"})
        self.assertIn(
            f'"{registry}/plugprobe-cluster:{VERSION}"', (self.folder / f"plugprobe-node-{VERSION}.yaml").read_text()
        )
        (self.folder / "example/charts").mkdir(parents=True)
        run("cp", "-r", "static/chart/example", self.folder)
        (self.folder / f"plugprobe-{VERSION}.tgz").rename(self.folder / "example/charts/plugprobe.tgz")
        for chart in (f"plugprobe-node-{VERSION}.tgz", "example"):
            self.assertIn(f'"{registry}/plugprobe:{VERSION}"', run("helm", "template", "a", self.folder / chart))

    def test_publishing_refuses_a_bad_registry_before_it_builds(self):
        for registry in ("", "team/plugprobe", "https://example.com/a", "example.com/Team"):
            command = ["make", "publish", f"REGISTRY={registry}", "MAKE=echo built"]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            self.assertIn("registry.example.com/team", result.stderr)
            self.assertEqual((result.returncode, result.stdout.count("built")), (2, 0))

    def test_krews_manifest_matches_the_plugins_archives(self):
        spec = yaml.safe_load((RELEASE / "plugprobe.yaml").read_text())["spec"]
        self.assertEqual(spec["version"], f"v{VERSION}")
        for each in spec["platforms"]:
            system = "{os}-{arch}".format(**each["selector"]["matchLabels"])
            path = RELEASE / f"kubectl-plugprobe-{VERSION}-{system}.tar.gz"
            self.assertEqual(each["uri"].split("/")[-1], path.name)
            self.assertEqual(each["sha256"], hashlib.sha256(path.read_bytes()).hexdigest())
            with tarfile.open(path) as archive:
                self.assertEqual(set(archive.getnames()), {each["bin"], "LICENSE", "NOTICES"})
                archive.extractall(self.folder / system)
        self.assertIn(VERSION, run(self.folder / f"linux-{OWN_ARCH}/kubectl-plugprobe", "--version"))

    def test_the_package_installs_and_goes(self):
        (self.folder / "var/lib/dpkg").mkdir(parents=True)
        dpkg = ["dpkg", f"--root={self.folder}", "--log=/dev/null", "--force-script-chrootless", "--force-not-root"]
        run(*dpkg, "--install", RELEASE / f"plugprobe_{VERSION}_{OWN_ARCH}.deb")
        self.assertIn(VERSION, run(self.folder / "usr/bin/plugprobe", "--version"))
        units = list(Path("static/systemd").glob("*.service"))
        self.assertTrue(units)
        for unit in units:
            self.assertIn(
                "ExecStart=/usr/bin/plugprobe ", (self.folder / "usr/lib/systemd/system" / unit.name).read_text()
            )
        self.assertIn("Rich Felker", (self.folder / "usr/share/doc/plugprobe/copyright").read_text())

        run(*dpkg, "--remove", "plugprobe")
        self.assertFalse((self.folder / "usr/bin/plugprobe").exists())
        self.assertTrue((self.folder / "etc/default/plugprobe").exists())
