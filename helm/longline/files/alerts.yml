# Alerts for one deployment, scraped as the job "longline". The chart puts in its own job's name.
# Each description ends with the section of docs/operations.md to follow.
groups:
  - name: longline
    rules:
      - alert: LonglineNoGateway
        expr: absent(longline_connect_connections{job="longline"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gateway is running.
          description: Clients cannot connect. A starting gateway's /readyz says what it waits for. See "When a dependency is away".
      - alert: LonglineInstanceDown
        expr: up{job="longline"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          description: The other instances carry its load. See "When a dependency is away".
      - alert: LonglineGatewayCutOff
        expr: longline_connect_business_streams{job="longline"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reaches no im-business."
          description: Its clients cannot log in or send. See "When a dependency is away".
      - alert: LonglineDatabaseFailing
        expr: sum by (job) (rate(longline_business_failures_total{job="longline", dependency="database"}[1m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Calls to the database fail.
          description: Sends wait in the clients until it is back. See "When a dependency is away".
      - alert: LonglineDependencyFailing
        expr: sum by (job, dependency) (rate(longline_business_failures_total{job="longline", dependency!="database"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Calls to {{ $labels.dependency }} fail."
          description: Nothing that was acked is lost. See "When a dependency is away".
      - alert: LonglineRoutesDown
        expr: longline_connect_directory_up{job="longline"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Redis."
          description: Presence is stale, and limits count for each gateway alone. See "When a dependency is away".
      - alert: LonglineSlowRequests
        expr: histogram_quantile(0.99, sum by (job, le) (rate(longline_connect_request_seconds_bucket{job="longline"}[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The slowest 1% of requests take over {{ $value | humanizeDuration }}."
          description: See "Latency climbs".
      - alert: LonglineOverloaded
        expr: sum by (job) (rate(longline_connect_errors_total{job="longline", code="busy"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Requests are refused because queues are full.
          description: Clients retry them. See "Latency climbs".
      - alert: LonglineRefusingConnections
        expr: sum by (job, reason) (rate(longline_connect_refusals_total{job="longline", reason=~"too_many_connections|unavailable"}[2m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Connections are refused as {{ $labels.reason }}."
          description: See "Connections will not rise".
      - alert: LonglineSlowReaders
        expr: |
          sum by (job) (longline_connect_slow_readers{job="longline"})
            > 10 + 0.05 * sum by (job) (longline_connect_connections{job="longline"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Many clients read too slowly.
          description: The way out of the gateways may be full. See "Memory grows".
      - alert: LonglinePushesMissing
        expr: |
          sum by (job) (rate(longline_connect_repairs_total{job="longline"}[5m]))
            > 0.1 + 0.05 * sum by (job) (rate(longline_connect_pushes_total{job="longline"}[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Many messages arrive by repair, a second or more late.
          description: See "Messages look out of order".
      - alert: LonglineExportBehind
        expr: max by (job, export) (longline_business_export_backlog{job="longline"}) > 1000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.export }} is {{ $value | humanize }} events behind."
          description: The events wait in the database. See "When a dependency is away".
