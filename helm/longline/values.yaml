# These defaults give a trial with its own PostgreSQL, Redis and NATS. For production, start from
# values-production.yaml.

image:
  repository: longline
  # The chart's appVersion unless set.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
fullnameOverride: ""

# The server's configuration file, as YAML. Changes to limits, heartbeat, device_heartbeat, chat,
# devices and log.level reach running pods; any other change restarts them one by one.
config: {}
#  limits:
#    devices_per_user: 10
#  tracing:
#    endpoint: http://jaeger:4317

# A Secret of yours whose key longline.toml is used in place of `config`: for webhook secrets that
# must stay out of the values. The chart cannot see its changes, and restarts nothing for them.
existingConfigSecret: ""

# A Secret of yours with the keys api-key, cluster-secret and auth-secret (not needed with public
# keys), and during a rotation second-api-key. Without it the chart makes random ones, and an upgrade
# keeps them. Tools that only render the chart, such as Argo CD, cannot keep them and need this.
existingSecret: ""

# For each of these three: a url, or a Secret with the key `url`. With neither, the trial's server runs.
# caSecret is a Secret with the key ca.crt, for a certificate that no public authority has signed.
database:
  url: ""
  existingSecret: ""
  # Mounted at /etc/longline/database/ca.crt. Name that in the URL's sslrootcert.
  caSecret: ""
redis:
  url: ""
  existingSecret: ""
  caSecret: ""
nats:
  url: ""
  existingSecret: ""
  caSecret: ""
  # A Secret with the key nats.creds.
  credentialsSecret: ""

# Files go to S3 if s3.bucket is set, and otherwise to one volume that all im-business pods share.
attachments:
  s3:
    bucket: ""
    endpoint: ""
    region: us-east-1
    # A Secret with the keys access-key-id and secret-access-key.
    existingSecret: ""
    # Take the pod's cloud identity instead; see serviceAccountName.
    ambientCredentials: false
  volume:
    existingClaim: ""
    # ReadWriteOnce keeps all im-business pods on one node. ReadWriteMany lets them spread.
    accessMode: ReadWriteOnce
    size: 10Gi
    storageClass: ""

# How long a stopping pod has to hand its clients over. The grace period follows from it.
drainSeconds: 15
serviceAccountName: ""

connect:
  replicas: 2
  # A stopping pod goes on accepting until load balancers have heard that it is leaving.
  preStopSeconds: 5
  # A kubernetes.io/tls Secret. With it the gateway ends TLS itself, for WebSocket and for devices.
  tlsSecret: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    cpuPercent: 70
    # Further entries of the autoscaler's spec.metrics.
    metrics: []
  maxUnavailable: 1
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  sysctls: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

business:
  replicas: 2
  # Gateways find im-business through DNS, which a stock cluster caches for 30 s.
  preStopSeconds: 35
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 4
    cpuPercent: 70
    metrics: []
  maxUnavailable: 1
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  sysctls: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# Each also takes nodePort and loadBalancerSourceRanges.
services:
  ws: {type: ClusterIP, port: 8085, annotations: {}}
  devices: {type: ClusterIP, port: 8086, annotations: {}}
  http: {type: ClusterIP, port: 8080, annotations: {}}
  api: {type: ClusterIP, port: 8081, annotations: {}}

# WebSocket at /ws, and the chat page and files at /. It needs config.connect.trusted_proxies.
ingress:
  enabled: false
  className: ""
  host: ""
  # False only where clients really use plain HTTP: links and the chat page follow it.
  https: true
  # Empty if TLS ends in front of the controller, or it has a default certificate.
  tlsSecret: ""
  # Idle time allowed: above the 135 s after which the gateway closes a silent connection.
  timeoutSeconds: 180
  annotations: {}
  # The HTTP API and the console, on a host of their own. Admit the controller in networkPolicy.apiFrom.
  api:
    enabled: false
    className: ""
    host: ""
    tlsSecret: ""
    annotations: {}

# Who may connect to the private ports, as NetworkPolicy peers. Outgoing connections are not limited.
networkPolicy:
  enabled: true
  apiFrom:
    - podSelector: {}
  metricsFrom:
    - namespaceSelector: {}

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap labelled for Grafana's dashboard sidecar.
  dashboard: false
  interval: 15s
  labels: {}

test:
  # The gateways' Service unless set. With connect.tlsSecret, give the wss:// URL that the certificate names.
  url: ""
  # With public keys alone `helm test` cannot sign a token. Give it a Secret with the key `token`.
  tokenSecret: ""

# One pod each, with no replica and no backup.
trial:
  postgresql:
    image: postgres:17-bookworm
    size: 8Gi
    storageClass: ""
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 1Gi}
  redis:
    image: redis:7.2-bookworm
    resources:
      requests: {cpu: 25m, memory: 32Mi}
      limits: {memory: 256Mi}
  nats:
    image: nats:2.10-alpine
    resources:
      requests: {cpu: 25m, memory: 32Mi}
      limits: {memory: 256Mi}
