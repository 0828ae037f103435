# In place of signal-cli's image: the suite puts e2e/harness/signal/daemon.py in the context.
FROM debian:bookworm-slim
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends python3 && rm -rf /var/lib/apt/lists/*
COPY daemon.py /
RUN printf '#!/bin/sh\nexec python3 /daemon.py "$@"\n' > /usr/local/bin/signal-cli && chmod 755 /usr/local/bin/signal-cli
STOPSIGNAL SIGKILL
