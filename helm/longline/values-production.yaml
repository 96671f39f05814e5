# A starting point for production. Create the Secrets first: docs/operations.md lists their keys.

existingSecret: chat-keys

database:
  existingSecret: chat-database
  caSecret: chat-ca
redis:
  existingSecret: chat-redis
  caSecret: chat-ca
nats:
  existingSecret: chat-nats
  caSecret: chat-ca
  credentialsSecret: chat-nats

attachments:
  s3:
    bucket: chat-files
    existingSecret: chat-s3

config:
  connect:
    # The addresses of the ingress controller's pods, and no others.
    trusted_proxies: [10.42.0.0/24]

connect:
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 2Gi}
  autoscaling: {enabled: true, minReplicas: 3}

business:
  resources:
    requests: {cpu: "1", memory: 512Mi}
    limits: {memory: 1Gi}
  autoscaling: {enabled: true}

services:
  # For devices outside the cluster, use LoadBalancer together with connect.tlsSecret.
  devices: {type: ClusterIP}

ingress:
  enabled: true
  className: nginx
  host: chat.example.com
  tlsSecret: chat-tls

monitoring:
  serviceMonitor: true
  alerts: true
  dashboard: true
