# Stands in for eclipse-mosquitto: Debian's broker and clients, with the same path for the configuration.
FROM debian:bookworm-slim
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends mosquitto mosquitto-clients \
    && rm -rf /var/lib/apt/lists/*
CMD ["mosquitto", "-c", "/mosquitto/config/mosquitto.conf"]
