# shellcheck shell=bash
# Starts PostgreSQL, Redis and NATS on free loopback ports in a temporary folder, and removes them
# when the script that sources this file ends.

scratch=$(mktemp -d)
started=()
PATH="$PATH:/usr/sbin:$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)"
ulimit -n "$(ulimit -Hn)" 2>/dev/null || true

stop_servers() {
  local index
  # Newest first, so that Longline drains before its database goes. For PostgreSQL, INT means "now".
  for ((index = ${#started[@]} - 1; index >= 0; index--)); do
    kill -INT "${started[index]}" 2>/dev/null && wait "${started[index]}" 2>/dev/null || true
  done
  rm -rf "$scratch"
}
trap stop_servers EXIT

# need PROGRAM DEBIAN FEDORA HOMEBREW: notes the package to install if the program is missing.
missing=()
need() {
  command -v "$1" >/dev/null && return
  if command -v apt-get >/dev/null; then missing+=("$2")
  elif command -v dnf >/dev/null; then missing+=("$3")
  else missing+=("$4"); fi
}

install_missing() {
  ((${#missing[@]})) || return 0
  echo "Installing with the system's package manager: ${missing[*]}" >&2
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  if command -v apt-get >/dev/null; then
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
  elif command -v dnf >/dev/null; then "${as_root[@]}" dnf install -y "${missing[@]}"
  elif command -v brew >/dev/null; then brew install "${missing[@]}"
  else echo "There is no apt-get, dnf or brew here. Install those, and run this again." >&2 && exit 1; fi
  PATH="$PATH:$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)"
  missing=()
}

# Sets the named variable to a port that nothing listens on, below the range of outgoing connections.
next_port=$((10000 + RANDOM % 9000))
free_port() {
  while listening "$((++next_port))" 2>/dev/null; do :; done
  printf -v "$1" %d "$next_port"
}

# launch NAME COMMAND...: runs it in the background, with its output in NAME.log.
launch() {
  "${@:2}" >"$scratch/$1.log" 2>&1 &
  started+=($!)
}

# await NAME COMMAND...: waits until the command works.
await() {
  for _ in $(seq 300); do
    "${@:2}" >/dev/null 2>&1 && return
    sleep 0.1
  done
  echo "$1 did not start:" >&2 && cat "$scratch/$1.log" >&2 && exit 1
}

listening() { (exec 3<>"/dev/tcp/127.0.0.1/$1"); }

need_servers() {
  need initdb postgresql postgresql-server postgresql
  need redis-server redis-server redis redis
  need nats-server nats-server nats-server nats-server
  install_missing
}

# Sets postgres_url, redis_url and nats_url. Arguments go to postgres.
start_servers() {
  need_servers
  local postgres_port redis_port nats_port as_owner=(env)
  free_port postgres_port && free_port redis_port && free_port nats_port
  mkdir "$scratch/postgres"
  if ((EUID == 0)); then
    # PostgreSQL refuses to run as root.
    chmod 711 "$scratch" && chown nobody "$scratch/postgres"
    as_owner+=(-C / setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
  fi
  "${as_owner[@]}" initdb -A trust -U postgres -E UTF8 --no-locale --no-sync -D "$scratch/postgres" >/dev/null
  launch postgres "${as_owner[@]}" postgres -D "$scratch/postgres" -h 127.0.0.1 -p "$postgres_port" -k '' "$@"
  launch redis redis-server --bind 127.0.0.1 --port "$redis_port" --save '' --dir "$scratch"
  launch nats nats-server -a 127.0.0.1 -p "$nats_port" -js -sd "$scratch/nats"
  await postgres pg_isready -U postgres -h 127.0.0.1 -p "$postgres_port"
  await redis listening "$redis_port"
  await nats listening "$nats_port"
  # shellcheck disable=SC2034
  postgres_url=postgres://postgres@127.0.0.1:$postgres_port/postgres redis_url=redis://127.0.0.1:$redis_port nats_url=nats://127.0.0.1:$nats_port
}

random_secret() { od -An -N32 -tx1 /dev/urandom | tr -d ' \n'; }

# start_cluster BIN_DIR BUSINESSES GATEWAYS: after start_servers. Exports the settings, and sets
# gateway_urls, device_addresses, api_url and page_url.
start_cluster() {
  local index http api grpc ops ws tcp business_urls=
  : "${LONGLINE__AUTH__SECRET:=$(random_secret)}" "${LONGLINE__API_KEY:=$(random_secret)}" "${LONGLINE__CLUSTER_SECRET:=$(random_secret)}"
  export LONGLINE__AUTH__SECRET LONGLINE__API_KEY LONGLINE__CLUSTER_SECRET LONGLINE__DATA_DIR=$scratch/data
  export LONGLINE__DATABASE__URL=$postgres_url LONGLINE__REDIS__URL=$redis_url LONGLINE__NATS__URL=$nats_url
  gateway_urls='' device_addresses=''
  for ((index = 1; index <= $2; index++)); do
    free_port http && free_port api && free_port grpc && free_port ops
    launch "im-business-$index" env LONGLINE__BUSINESS__{HTTP_LISTEN=127.0.0.1:$http,API_LISTEN=127.0.0.1:$api} \
      LONGLINE__BUSINESS__{GRPC_LISTEN=127.0.0.1:$grpc,OPS_LISTEN=127.0.0.1:$ops} "$1/im-business"
    await "im-business-$index" curl -fsS --noproxy '*' "http://127.0.0.1:$ops/readyz"
    # shellcheck disable=SC2034
    business_urls+=${business_urls:+,}http://127.0.0.1:$grpc api_url=http://127.0.0.1:$api page_url=http://127.0.0.1:$http
  done
  for ((index = 1; index <= $3; index++)); do
    free_port ws && free_port tcp && free_port ops
    launch "im-connect-$index" env LONGLINE__CONNECT__{LISTEN=127.0.0.1:$ws,TCP_LISTEN=127.0.0.1:$tcp} \
      LONGLINE__CONNECT__{OPS_LISTEN=127.0.0.1:$ops,BUSINESS_URL=$business_urls} "$1/im-connect"
    await "im-connect-$index" curl -fsS --noproxy '*' "http://127.0.0.1:$ops/readyz"
    gateway_urls+=${gateway_urls:+,}ws://127.0.0.1:$ws/ws device_addresses+=${device_addresses:+,}127.0.0.1:$tcp
  done
}
