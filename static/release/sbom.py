#!/usr/bin/env python3
"""Prints a CycloneDX bill of materials: what is linked into one release binary."""

import argparse
import hashlib
import json
import subprocess
import tomllib
from pathlib import Path
from typing import Any

Component = dict[str, Any]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("binary", "target", "features", "rust", "musl"):
        parser.add_argument(f"--{name}", required=True)
    options = parser.parse_args()

    crates, needs = linked_crates(options.target, options.features)
    product, *libraries = crates
    product["type"] = "application"
    product["hashes"] = sha256(hashlib.sha256(Path(options.binary).read_bytes()).hexdigest())
    runtime = [
        component("generic", "rust-std", options.rust, "MIT OR Apache-2.0"),
        component("generic", "musl", options.musl, "MIT"),
    ]
    needs[product["bom-ref"]].update(part["bom-ref"] for part in runtime)
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {"component": product},
        "components": sorted(libraries + runtime, key=lambda part: part["bom-ref"]),
        "dependencies": [{"ref": ref, "dependsOn": sorted(needs[ref])} for ref in sorted(needs)],
    }
    print(json.dumps(document, indent=2))


def linked_crates(target: str, features: str) -> tuple[list[Component], dict[str, set[str]]]:
    """Returns the crates, the product first, and what each depends on."""
    # Unlike "cargo metadata", this leaves out what only the tests turn on.
    command = [
        "cargo",
        "tree",
        "--locked",
        "--edges=normal,no-proc-macro",
        "--prefix=depth",
    ]
    command += ["--format=|{p}|{l}|", f"--target={target}", f"--features={features}"]
    locked = tomllib.loads(Path("Cargo.lock").read_text())["package"]
    checksums = {(entry["name"], entry["version"]): entry.get("checksum") for entry in locked}

    crates: dict[str, Component] = {}
    needs: dict[str, set[str]] = {}
    ancestors: list[str] = []
    for line in subprocess.check_output(command, text=True).splitlines():
        depth, package, licence, _ = line.split("|")
        name, version = package.split()[:2]
        version = version.removeprefix("v")
        crate = component("cargo", name, version, licence.replace("/", " OR "))
        if checksum := checksums[name, version]:
            crate["hashes"] = sha256(checksum)
        ref = crate["bom-ref"]
        crates.setdefault(ref, crate)
        needs.setdefault(ref, set())
        del ancestors[int(depth) :]
        if ancestors:
            needs[ancestors[-1]].add(ref)
        ancestors.append(ref)
    return list(crates.values()), needs


def component(kind: str, name: str, version: str, licence: str) -> Component:
    purl = f"pkg:{kind}/{name}@{version.replace('+', '%2B')}"
    licences = [{"expression": licence}] if licence else []
    return {
        "type": "library",
        "bom-ref": purl,
        "name": name,
        "version": version,
        "purl": purl,
        "licenses": licences,
    }


def sha256(digest: str) -> list[dict[str, str]]:
    return [{"alg": "SHA-256", "content": digest}]


if __name__ == "__main__":
    main()
