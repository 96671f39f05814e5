# shellcheck shell=bash disable=SC2154
# Images for a cluster that cannot pull, made from the built binaries and Debian's programs.

in_store() { buildah --root "$scratch/images" --runroot "$scratch/images-run" --storage-driver vfs "$@"; }

# build_image NAME BUILDAH_ARGUMENT...
build_image() {
  in_store build -q --isolation chroot -t "$@" >/dev/null
  in_store push -q "$1" "docker-archive:$scratch/image.tar:$1"
  $LONGLINE_LOAD_IMAGE "$scratch/image.tar" >/dev/null
  rm "$scratch/image.tar"
}

# Stands in for the official images of PostgreSQL, Redis, NATS, PgBouncer, MinIO and Traefik.
lay_out_servers() {
  local root=$1 postgres program library
  postgres=$(dirname "$(realpath "$(command -v initdb)")")
  for program in "$postgres"/{postgres,initdb,psql} $(type -P redis-server nats-server pgbouncer minio traefik sh rm mv chmod cp mkdir); do
    install -D "$program" "$root/usr/bin/${program##*/}"
    for library in $(ldd "$program" 2>/dev/null | grep -o '/[^ ]*'); do install -D "$library" "$root$library"; done
  done
  tar -C / -c ".${postgres%/bin}" ./usr/share/postgresql ./usr/share/zoneinfo | tar -C "$root" -x
  mkdir -p "$root/etc" && ln -s usr/bin "$root/bin"
  echo 'server:x:999:999::/tmp:/bin/sh' >"$root/etc/passwd"
  # As in PostgreSQL's own image: on TERM it would wait for its clients to leave.
  printf 'FROM scratch\nCOPY . /\nSTOPSIGNAL SIGINT\nENV PATH=%s:/usr/bin\n' "$postgres" >"$scratch/Containerfile"
}

build_images() {
  need_binaries
  need buildah buildah buildah buildah
  need strip binutils binutils binutils
  need initdb postgresql postgresql-server postgresql
  need redis-server redis-server redis redis
  need nats-server nats-server nats-server nats-server
  need pgbouncer pgbouncer pgbouncer pgbouncer
  install_missing
  need_conda minio minio-server
  need_conda traefik traefik

  local tag=test-$RANDOM$RANDOM
  export LONGLINE_IMAGE=longline:$tag {POSTGRES,REDIS,NATS,PGBOUNCER,MINIO,TRAEFIK}_IMAGE=longline-servers:$tag
  # The real Dockerfile's last stage, with the binaries in place of its first.
  deploy/image-root "$bin" "$scratch/stage/image"
  { printf 'FROM scratch AS build\nCOPY . /\n' && sed -n '/^FROM scratch/,$p' deploy/Dockerfile; } >"$scratch/Dockerfile"
  build_image "$LONGLINE_IMAGE" -f "$scratch/Dockerfile" "$scratch/stage"
  lay_out_servers "$scratch/servers"
  build_image "$POSTGRES_IMAGE" -f "$scratch/Containerfile" "$scratch/servers"
}
