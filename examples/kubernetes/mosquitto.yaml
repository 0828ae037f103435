# A broker to try things against, at mqtt://mosquitto:1883. It takes anyone in the cluster, and keeps nothing on disk.

apiVersion: v1
kind: ConfigMap
metadata:
  name: mosquitto
data:
  mosquitto.conf: |
    listener 1883
    allow_anonymous true
    # By default it drops what follows once 1,000 messages wait for a client.
    max_queued_messages 0
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mosquitto
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: mosquitto}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mosquitto}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1883
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mosquitto
          image: eclipse-mosquitto:2.0
          ports:
            - {name: mqtt, containerPort: 1883}
          readinessProbe:
            tcpSocket: {port: mqtt}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /mosquitto/config}
      volumes:
        - name: config
          configMap: {name: mosquitto}
---
apiVersion: v1
kind: Service
metadata:
  name: mosquitto
spec:
  selector: {app.kubernetes.io/name: mosquitto}
  ports:
    - {name: mqtt, port: 1883}
