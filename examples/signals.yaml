# A relay for ephemeral signals, on this machine alone. docs/ephemeral-signals.md goes on from here.
#
#   switchyardd --config examples/signals.yaml --data-dir data --public-listen 127.0.0.1:8080
#
# `switchyardctl apply -f` and `kubectl apply -f` take it too.

apiVersion: switchyard.dev/v1alpha1
kind: PublicService
metadata:
  name: signals
spec:
  type: signals
  signals:
    # Part of every account, so choose it once. Nothing looks it up.
    serviceId: did:web:signals.example.org
    # Where peers reach the public listener. Beyond loopback it must be https.
    url: http://127.0.0.1:8080
