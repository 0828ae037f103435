# A Signal group, read at api:signal and written through it, in one pod with signal-cli. See docs/signal.md.
# The Adapter names no plugin, so the operator makes only its token. This assumes a release named `switchyard`.

apiVersion: switchyard.dev/v1alpha1
kind: Adapter
metadata:
  name: signal
spec: {}
---
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata:
  name: signal
spec:
  sources: ["signal:general", "api:signal"]
  destinations: ["signal:general", "api:signal"]
---
apiVersion: v1
kind: Secret
metadata:
  name: signal
stringData:
  config: |
    {
      "account": "+12025550100",
      "groups": {"general": "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="},
      "rpc_url": "unix:///run/signal-cli/socket",
      "attachment_dir": "/data/attachments",
      "delete_attachments": true
    }
---
# Never more than one: the volume holds the account's keys, which change with every message.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: signal
spec:
  serviceName: signal
  selector:
    matchLabels: {app.kubernetes.io/name: signal}
  template:
    metadata:
      labels: {app.kubernetes.io/name: signal}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # As a sidecar, it stops only after the adapter has unsubscribed.
        - name: signal-cli
          # Its project's own image, under whatever name your cluster knows it by.
          image: signal-cli:0.14.6
          restartPolicy: Always
          command: [signal-cli, --config=/data, --scrub-log, daemon]
          args: [--socket=/run/signal-cli/socket, --receive-mode=manual, --no-receive-stdout]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: socket, mountPath: /run/signal-cli}
      containers:
        - name: adapter
          image: switchyard:0.1.0
          command: [relayfabric-signal]
          env:
            - {name: SWITCHYARD_URL, value: "https://switchyard-admin:8443"}
            - {name: SWITCHYARD_TOKEN_FILE, value: /attach/token}
            - {name: SWITCHYARD_CA_FILE, value: /attach/ca.crt}
            - name: RELAYFABRIC_PLUGIN_CONFIG
              valueFrom:
                secretKeyRef: {name: signal, key: config}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: socket, mountPath: /run/signal-cli}
            - {name: attach, mountPath: /attach}
      volumes:
        - {name: socket, emptyDir: {}}
        - name: attach
          secret: {secretName: switchyard-adapter-signal}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
