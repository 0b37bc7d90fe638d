#!/usr/bin/env python3
"""Prints the licence notices of what is linked into one release binary, as their authors ship them."""

import html
import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

from components import build_parser, linked_crates, runtime

NOTICE_FILE = re.compile(r"(licen[cs]e|copying|copyright|notice)(?!.*\.rs$)", re.IGNORECASE)


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--sysroot", type=Path, required=True)
    parser.add_argument("--musl-copyright", type=Path)
    options = parser.parse_args()

    product, *crates = linked_crates(options.target, options.features)
    below = runtime(options.rust, options.musl)
    folders = crate_folders(options.target)
    files = {crate.purl: notice_files(folders[crate.name, crate.version]) for crate in crates}
    std, builtins, *musl = (part.purl for part in below)
    documents = options.sysroot / "share/doc/rust"
    files[std] = [documents / "COPYRIGHT-library.html"]
    files[std] += [documents / f"licenses/{name}.txt" for name in ("Apache-2.0", "MIT", "Unicode-3.0")]
    files[builtins] = [options.sysroot / "lib/rustlib/src/rust/library/compiler-builtins/LICENSE.txt"]
    files |= {purl: [options.musl_copyright] for purl in musl}

    print(f"{product.name} {product.version} is under {product.licence}. Its binary also holds this software:\n")
    owners = defaultdict(list)
    for part in sorted(crates + below, key=lambda part: (part.name, part.version)):
        print(f"  {part.name} {part.version}: {part.licence}")
        for file in files[part.purl]:
            owners[text_of(file)].append(f"{part.name} ({file.name})")
    for text, names in owners.items():
        print("", "=" * 80, *names, "=" * 80, "", text, sep="\n")


def crate_folders(target: str) -> dict[tuple[str, str], Path]:
    command = ["cargo", "metadata", "--locked", "--all-features", "--format-version=1", f"--filter-platform={target}"]
    packages = json.loads(subprocess.check_output(command))["packages"]
    return {(each["name"], each["version"]): Path(each["manifest_path"]).parent for each in packages}


def notice_files(folder: Path) -> list[Path]:
    """At any depth, since a crate may hold other people's code."""
    files = sorted(path for path in folder.rglob("*") if NOTICE_FILE.match(path.name) and path.is_file())
    if not files:
        raise SystemExit(f"{folder.name} ships no licence file")
    return files


def text_of(file: Path) -> str:
    text = file.read_text()
    if file.suffix == ".html":
        text = re.sub(r"\n\s*\n\s*", "\n\n", html.unescape(re.sub(r"<[^>]*>", "", text)))
    return text.strip()


if __name__ == "__main__":
    main()
