# A namespace that admits only pods of the `restricted` Pod Security level, which all of Switchyard's are.

apiVersion: v1
kind: Namespace
metadata:
  name: switchyard
  labels:
    pod-security.kubernetes.io/enforce: restricted
