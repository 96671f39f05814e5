# shellcheck shell=bash
# What the deployment tests share. Source it from the repository's root.

# shellcheck source=scripts/servers.sh
source scripts/servers.sh

bin=$(realpath -m "${LONGLINE_BIN_DIR:-target/debug}")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/longline-tests
PATH="$PATH:$cache/helm/bin:$cache/kubectl/bin:$cache/minio/bin:$cache/traefik/bin:$cache/bin"
export PYTHONDONTWRITEBYTECODE=1

fail() { echo "FAILED: $*" >&2 && exit 1; }

need_binaries() {
  local program
  for program in longline im-connect im-business; do
    [[ -x $bin/$program ]] || fail "there is no $bin/$program: build the workspace, or set LONGLINE_BIN_DIR"
  done
}

# need_conda PROGRAM PACKAGE: for what Debian does not have.
need_conda() {
  command -v "$1" >/dev/null && return
  command -v micromamba >/dev/null || fail "install $1, or micromamba to fetch it with"
  echo "Installing $2 from conda-forge in $cache/$1" >&2
  micromamba create -q -y -p "$cache/$1" --override-channels -c conda-forge "$2" >/dev/null
}

# No package of Jaeger takes OTLP, so it is built from source: once, and unoptimised to be quick.
need_jaeger() {
  local package=github.com/jaegertracing/jaeger/cmd/jaeger
  command -v jaeger >/dev/null && return
  command -v go >/dev/null || fail "install Jaeger 2, or Go 1.27 to build it with"
  echo "Building Jaeger in $cache/bin, which takes some minutes" >&2
  mkdir -p "$scratch/jaeger" "$cache/bin"
  (cd "$scratch/jaeger" && go mod init scratch && go get -tool "$package@v1.75.0" &&
    go build -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o "$cache/bin/jaeger" "$package") >"$scratch/go.log" 2>&1 ||
    fail "$(tail "$scratch/go.log")"
}
