# From the repository's root: docker build -f deploy/Dockerfile -t longline:0.1.0 .

FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
# The allocator is built for one page size, and arm64 kernels use up to 64 KiB.
RUN if [ "$(uname -m)" = aarch64 ]; then export JEMALLOC_SYS_WITH_LG_PAGE=16; fi \
    && cargo build --release --locked -p longline -p im-connect -p im-business \
    && deploy/image-root target/release /image

FROM scratch
COPY --from=build /image/root /
COPY --from=build --chown=10001:10001 /image/data /data
ENV PATH=/usr/local/bin LONGLINE__DATA_DIR=/data
USER 10001:10001
EXPOSE 8080 8081 8085 8086 9000 9090 9091
CMD ["longline", "serve"]
