# docker build -t switchyard-lxmf:0.1.0 adapters/lxmf
#
# The image holds `rns` and `lxmf`, so read their licence before you pass it on. See docs/lxmf.md.

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3-venv \
    && rm -rf /var/lib/apt/lists/*
COPY . /src
# For a mirror, or for wheels in the context: --no-index --find-links /src/wheels
ARG PIP_OPTIONS
RUN python3 -m venv /opt/lxmf \
    && /opt/lxmf/bin/pip install --quiet --no-cache-dir $PIP_OPTIONS /src \
    && ln -s /opt/lxmf/bin/relayfabric-lxmf /usr/local/bin/
USER 65532:65532
CMD ["relayfabric-lxmf"]
