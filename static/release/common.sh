# shellcheck shell=bash
# What the release scripts share. They run from the top of the checkout.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/plugprobe
rust_version=1.95.0
spare_rust=$cache/rust-$rust_version # for machines where rustup has no rust-src
# What a release holds, as ARCH:FEATURES.
# shellcheck disable=SC2034
read -ra builds <<<"${BUILDS:-amd64: amd64:cluster amd64:kubectl arm64: arm64:cluster arm64:kubectl armv7: riscv64:}"
# shellcheck disable=SC2034
charts=(plugprobe plugprobe-node)
export PATH=$PATH:$cache/tools/bin:$cache/cargo-deny/bin:$cache/cluster/env/bin

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# need PROGRAM...
need() {
  local program
  for program; do
    command -v "$program" >/dev/null || die "$program is missing: install it, or run .ci/install-release"
  done
}

# within_limit FILE KIB
within_limit() {
  local bytes
  bytes=$(stat -c %s "$1")
  ((bytes <= $2 * 1024)) || die "$1 has $bytes bytes, over its limit of $2 KiB"
  echo "$1: $bytes bytes ($((bytes / 1024)) KiB of at most $2)"
}

# artifact ARCH FEATURES: sets the names and the limit that go with one build.
# shellcheck disable=SC2034 # the caller reads them
artifact() {
  arch=$1 features=$2 program=plugprobe
  case $features in
  '') flavour=plugprobe limit_kib=688 ;;
  cluster) flavour=plugprobe-cluster limit_kib=3584 ;;
  kubectl) flavour=kubectl-plugprobe program=kubectl-plugprobe limit_kib=1536 ;;
  *) die "FEATURES must be empty, 'cluster' or 'kubectl', not '$features'" ;;
  esac
  case $arch in
  amd64) cpu=x86_64 ;;
  arm64) cpu=aarch64 ;;
  armv7) cpu=arm ;;
  riscv64) cpu=riscv64 ;;
  *) die "ARCH must be amd64, arm64, armv7 or riscv64, not '$arch'" ;;
  esac
  binary=dist/$flavour-$arch target=$cpu-unknown-linux-musl musl_triple=$cpu-linux-musl
  platform=linux/$arch debian_arch=$arch
  case $arch in
  amd64) binary=dist/$flavour ;;
  armv7) target=armv7-unknown-linux-musleabihf musl_triple=arm-linux-musleabihf platform=linux/arm/v7 debian_arch=armhf ;;
  riscv64) target=riscv64gc-unknown-linux-musl ;;
  esac
  [[ $features != kubectl ]] || binary=dist/kubectl/$target/$program
}

package_version() { sed -n '0,/^version *=/s/^version *= *"\(.*\)"/\1/p' Cargo.toml; }

# Prefers the user's own toolchain, when it has the standard library's source.
choose_rust() {
  local sysroot
  for sysroot in "$(rustc --print sysroot 2>/dev/null)" "$spare_rust"; do
    if [[ -f $sysroot/lib/rustlib/src/rust/library/Cargo.toml ]]; then
      rust=$sysroot PATH=$sysroot/bin:$PATH
      return
    fi
  done
  die "the standard library's source is missing: run 'rustup component add rust-src'"
}

# Finds the folder with musl's libc.a and start-up objects for $target.
choose_musl() {
  for musl in "$rust/lib/rustlib/$target/lib/self-contained" {,"$cache/musl"}"/usr/lib/$musl_triple"; do
    [[ ! -f $musl/libc.a ]] || return 0
  done
  die "musl for $arch is missing: run 'rustup target add $target', or install musl-dev:$debian_arch"
}

musl_version() { ar p "$musl/libc.a" version.lo | grep -aoEm1 '[0-9]+\.[0-9]+\.[0-9]+' | head -n1; }

# Sets $buildah to an image builder with a store in $work, or fails. That leaves the user's images alone, and vfs works
# on any file system.
# shellcheck disable=SC2034,SC2154
choose_builder() {
  local program
  program=$(command -v buildah || command -v podman) &&
    buildah=("$program" --root "$work/store" --runroot "$work/run" --storage-driver vfs)
}

# list_platforms FLAVOUR FOLDER: makes a manifest list, $list, of that flavour's images in a release's folder.
list_platforms() {
  local archive layout
  list=localhost/$1:$(package_version)
  "${buildah[@]}" manifest create "$list" >/dev/null
  for archive in "$2/$1-$(package_version)"-linux-*.oci.tar; do
    [[ -f $archive ]] || die "$2 has no image of $1: BUILDS needs both flavours, as in 'amd64: amd64:cluster'"
    layout=$(mktemp -d -p "$work")
    tar --extract --file "$archive" --directory "$layout"
    "${buildah[@]}" manifest add "$list" "oci:$layout" >/dev/null
  done
}

# Sets $registry to where the release's images will be. A first part with no dot or port would mean Docker Hub to the
# kubelet, and a host of that name to Helm.
choose_registry() {
  registry=${REGISTRY:-localhost} registry=${registry%/}
  [[ $registry =~ ^(localhost|[a-z0-9-]+[.:][a-z0-9.:-]+)(/[a-z0-9._-]+)*$ ]] ||
    die "REGISTRY must be HOST/PATH in lower case and with no scheme, as in registry.example.com/team, not '$REGISTRY'"
}

# Sets $work to a folder that goes when the script ends.
make_work_folder() {
  work=$(mktemp -d)
  trap 'chmod -R u+w "$work" && rm -rf "$work"' EXIT
}

# The time that goes into archives: the last commit's, so that a rebuild gives the same bytes.
source_date() { echo "${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || echo 0)}"; }

# pack FOLDER NAME...: writes a tar stream that says nothing of this machine.
pack() {
  tar --create --sort=name --mtime="@$(source_date)" --owner=0 --group=0 --numeric-owner \
    --mode=u=rwX,go=rX --dereference --directory "$@"
}

# describe SCRIPT [FLAG...]: runs sbom.py or notices.py on the build for $target with $features.
describe() {
  local flags=(--target "$target" --features "$features" --rust "$(rustc --version | cut -d' ' -f2)")
  need python3 ar cargo-deny
  if [[ $target == *-musl* ]]; then
    choose_musl
    flags+=(--musl "$(musl_version)")
  fi
  python3 -B "static/release/$1" "${flags[@]}" "${@:2}"
}

# Prints that build's licence notices.
notices() {
  local copyright=''
  if [[ $target == *-musl* ]]; then
    choose_musl
    # rustup's musl comes with no notice.
    for copyright in "${musl%/lib/*}/share/doc/musl-dev/copyright" /usr/share/doc/musl-dev/copyright ''; do
      [[ ! -f $copyright ]] || break
    done
    [[ $copyright ]] || die "musl's licence notice is missing: install musl-dev"
  fi
  describe notices.py --sysroot "$rust" ${copyright:+--musl-copyright "$copyright"}
}
