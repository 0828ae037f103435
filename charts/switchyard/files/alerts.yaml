# Prometheus reads this file as it is, with scrape jobs of these two names. The chart puts in those of its release.
# docs/monitoring.md has each alert's remedy.
groups:
  - name: switchyard
    rules:
      - alert: SwitchyardNoRouter
        expr: absent(up{job="switchyard"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No router answers.
      - alert: SwitchyardStoreDown
        expr: relayfabric_store_up{job="switchyard"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its store, and takes no messages."
      - alert: SwitchyardFull
        expr: relayfabric_admitting{job="switchyard"} < 2
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is full, and takes only emergencies or nothing."
      - alert: SwitchyardAdapterDown
        expr: max by (namespace, job, plugin) (relayfabric_plugin_health{job="switchyard", state=~"offline|down|unhealthy"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The adapter {{ $labels.plugin }} carries no messages.
      - alert: SwitchyardAdapterDegraded
        expr: max by (namespace, job, plugin) (relayfabric_plugin_health{job="switchyard", state="degraded"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Part of the adapter {{ $labels.plugin }} does not work.
      - alert: SwitchyardPeerDown
        expr: max by (namespace, job, peer) (relayfabric_federation_peer_up{job="switchyard"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The peer {{ $labels.peer }} has no link.
      - alert: SwitchyardMessagesGivenUp
        expr: |
          sum by (namespace, job, reason) (increase(relayfabric_deliveries_abandoned_total{
            job="switchyard", reason!~"PURGED|POLICY_DENIED|POLICY_DROPPED|LOCATION_STRIPPED|PRESENCE_OFF"
          }[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Deliveries were given up as {{ $labels.reason }}.
      - alert: SwitchyardBacklog
        expr: max by (namespace, job) (relayfabric_due_backlog{job="switchyard"}) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} deliveries are due, and their destinations are up."
      - alert: SwitchyardSlowStore
        expr: |
          histogram_quantile(0.99,
            sum by (namespace, job, le) (rate(relayfabric_commit_latency_seconds_bucket{job="switchyard"}[5m]))
          ) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One commit in a hundred takes over a second.
      - alert: SwitchyardNatsDown
        expr: relayfabric_conveyor_up{job="switchyard"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no NATS, so delivery is slower."
      - alert: SwitchyardAirtimeSpent
        expr: |
          sum without (figure) (relayfabric_airtime_seconds{job="switchyard", figure=~"used|reserve"})
            >= 0.9 * sum without (figure) (relayfabric_airtime_seconds{job="switchyard", figure="budget"})
          and relayfabric_plugin_queue_depth{job="switchyard"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Messages wait for the airtime of {{ $labels.plugin }}.
      - alert: SwitchyardAccessDenied
        expr: sum by (namespace, job) (increase(relayfabric_api_requests_total{job="switchyard", status=~"401|403"}[10m])) > 50
        labels: {severity: warning}
        annotations:
          summary: The admin API has denied over 50 requests in ten minutes.
      - alert: SwitchyardOperatorStuck
        expr: |
          max by (namespace, job) (switchyard_operator_leader{job="switchyard-operator"} * switchyard_operator_routers_up{job="switchyard-operator"}) == 0
          or max by (namespace, job) (up{job="switchyard-operator"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No operator brings resources into force.
