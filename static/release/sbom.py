#!/usr/bin/env python3
"""Prints a CycloneDX bill of materials: what is linked into one release binary."""

import hashlib
import json
from pathlib import Path
from typing import Any

from components import Component, build_parser, linked_crates, runtime


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--binary", type=Path, required=True)
    options = parser.parse_args()

    product, *libraries = linked_crates(options.target, options.features)
    product.checksum = hashlib.sha256(options.binary.read_bytes()).hexdigest()
    below = runtime(options.rust, options.musl)
    product.needs.update(part.purl for part in below)
    parts = sorted(libraries + below, key=lambda part: part.purl)
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {"component": describe(product, "application")},
        "components": [describe(part, "library") for part in parts],
        "dependencies": [{"ref": part.purl, "dependsOn": sorted(part.needs)} for part in [product, *parts]],
    }
    print(json.dumps(document, indent=2))


def describe(part: Component, kind: str) -> dict[str, Any]:
    hashes = {"hashes": [{"alg": "SHA-256", "content": part.checksum}]} if part.checksum else {}
    return {
        "type": kind,
        "bom-ref": part.purl,
        "name": part.name,
        "version": part.version,
        "purl": part.purl,
        "licenses": [{"expression": part.licence}],
        **hashes,
    }


if __name__ == "__main__":
    main()
