# Stands in for the official image: Debian's server, on the PATH.
FROM debian:bookworm-slim
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends nats-server && rm -rf /var/lib/apt/lists/*
