# Personal mail for the handles at example.org. docs/mail.md goes on from here.
#
#   switchyardd --config examples/mail.yaml --data-dir data --public-listen 127.0.0.1:8080
#
# `switchyardctl apply -f` and `kubectl apply -f` take it too.

apiVersion: switchyard.dev/v1alpha1
kind: PublicService
metadata:
  name: mail
spec:
  type: mail
  mail:
    domains: [example.org]
