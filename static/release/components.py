"""Finds what is linked into one release binary. Cargo names the crates, and cargo-deny their licences."""

import argparse
import json
import subprocess
import tomllib
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Component:
    kind: str
    name: str
    version: str
    licence: str
    checksum: str | None = None
    needs: set[str] = field(default_factory=set)

    @property
    def purl(self) -> str:
        return f"pkg:{self.kind}/{self.name}@{self.version.replace('+', '%2B')}"


def build_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    for name in ("target", "features", "rust"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--musl", help="its version, if it is linked in")
    return parser


def linked_crates(target: str, features: str) -> list[Component]:
    """The product comes first."""
    # Unlike "cargo metadata", this leaves out what only the tests turn on.
    command = ["cargo", "tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=depth"]
    command += ["--format=|{p}|{l}|", f"--target={target}", f"--features={features}"]
    locked = tomllib.loads(Path("Cargo.lock").read_text())["package"]
    checksums = {(entry["name"], entry["version"]): entry.get("checksum") for entry in locked}

    crates: dict[tuple[str, str], Component] = {}
    ancestors: list[Component] = []
    for line in subprocess.check_output(command, text=True).splitlines():
        depth, package, licence, _ = line.split("|")
        name, version = package.split()[:2]
        version = version.removeprefix("v")
        if (name, version) not in crates:
            licence = licence.replace("/", " OR ") or licence_from_files(name, version)
            crates[name, version] = Component("cargo", name, version, licence, checksums[name, version])
        crate = crates[name, version]
        del ancestors[int(depth) :]
        if ancestors:
            ancestors[-1].needs.add(crate.purl)
        ancestors.append(crate)
    return list(crates.values())


def licence_from_files(name: str, version: str) -> str:
    """For a crate whose manifest names a file, cargo-deny recognises the text."""
    command = ["cargo-deny", "--locked", "--all-features", "--log-level=error", "list"]
    command += ["--config=static/release/deny.toml", "--format=json", "--layout=crate"]
    for package, found in json.loads(subprocess.check_output(command)).items():
        if package.split()[:2] == [name, version] and found["licenses"]:
            return " AND ".join(found["licenses"])
    raise SystemExit(f"{name} {version} has no known licence")


def runtime(rust_version: str, musl_version: str | None) -> list[Component]:
    return [
        Component("generic", "rust-std", rust_version, "(MIT OR Apache-2.0) AND Unicode-3.0"),
        Component("generic", "compiler-builtins", rust_version, "MIT AND Apache-2.0 WITH LLVM-exception"),
        *([Component("generic", "musl", musl_version, "MIT")] if musl_version else []),
    ]
