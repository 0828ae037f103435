# Sends what arrives at api:alerts to four services and to a program of your own, and takes signed requests at
# http://webhooks:8080/alerts. Keep the entries that you need. A URL with a token in it is a secret.

apiVersion: switchyard.dev/v1alpha1
kind: Adapter
metadata:
  name: webhook
spec:
  plugin: webhook
  config:
    send:
      slack:
        url: ${secret:webhooks/slack-url}
        format: slack
        template: '{"text": "{{body}}", "mrkdwn": false, "unfurl_links": false, "unfurl_media": false}'
      mattermost:
        url: ${secret:webhooks/mattermost-url}
        format: mattermost
        template: '{"text": "{{body}}"}'
      ntfy:
        url: https://ntfy.example.org
        template: '{"topic": "valley", "title": "Switchyard ({{priority}})", "message": "{{body}}"}'
      gotify:
        url: https://gotify.example.org/message
        headers: {X-Gotify-Key: "${secret:webhooks/gotify-token}"}
        template: '{"title": "Switchyard ({{priority}})", "message": "{{body}}"}'
      own:
        url: https://app.example.org/hooks/switchyard
        secret: ${secret:webhooks/own-secret}
    listen: 0.0.0.0:8080
    receive:
      alerts:
        secret: ${secret:webhooks/alerts-secret}
---
apiVersion: switchyard.dev/v1alpha1
kind: Route
metadata:
  name: alerts
spec:
  sources: ["api:alerts", "webhook:alerts"]
  destinations: ["webhook:slack", "webhook:mattermost", "webhook:ntfy", "webhook:gotify", "webhook:own"]
