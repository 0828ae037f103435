# One image holds every program. See docs/kubernetes.md.
#
#   docker build -t switchyard:0.1.0 .                      compiles them
#   docker build -t switchyard:0.1.0 --target prebuilt .    takes them from bin/

FROM debian:bookworm-slim AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 65532 switchyard \
    && useradd --no-log-init --uid 65532 --gid 65532 --home-dir /var/lib/relayfabric --shell /usr/sbin/nologin switchyard \
    && install -d -o 65532 -g 65532 -m 700 /var/lib/relayfabric
LABEL org.opencontainers.image.title="Switchyard" org.opencontainers.image.licenses="Apache-2.0"
# A number, since the kubelet cannot tell from a name that the user is not root.
USER 65532:65532
CMD ["switchyardd"]

# Ahead of the compiler's stage, so that even a builder that runs every earlier stage needs no Rust image for it.
FROM base AS prebuilt
COPY bin/switchyard* bin/relayfabric-* /usr/local/bin/

FROM rust:1.95-bookworm AS compile
WORKDIR /src
# This brings .cargo/config.toml, whose flags a RUSTFLAGS variable would replace.
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,sharing=locked \
    programs="switchyardd switchyardctl switchyard-edge switchyard-operator switchyard-sidecar" \
    && programs="$programs $(printf 'relayfabric-%s ' mqtt meshtastic meshcore signal nostr bitchat webhook)" \
    && cargo build --locked --release $(printf -- '--package %s ' $programs) \
    && mkdir /out /manifests \
    && cp adapters/*/relayfabric-*.yaml /manifests/ \
    && rm /manifests/relayfabric-lxmf.yaml \
    && cd target/release \
    && cp $programs /out/

FROM base
COPY --from=compile /out/ /usr/local/bin/
COPY --from=compile /manifests/ /usr/local/lib/relayfabric/plugins/
