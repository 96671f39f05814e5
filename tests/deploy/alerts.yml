# For promtool: each alert fires in the trouble that it names, and none in a healthy deployment.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 30s

tests:
  - name: healthy, with a little of everything
    interval: 15s
    input_series:
      - {series: 'up{job="longline"}', values: 1x80}
      - {series: 'longline_connect_connections{job="longline"}', values: 1000x80}
      - {series: 'longline_connect_business_streams{job="longline"}', values: 2x80}
      - {series: 'longline_connect_directory_up{job="longline"}', values: 1x75 0 1x4}
      - {series: 'longline_business_failures_total{job="longline", dependency="database"}', values: 0x75 3x4}
      - {series: 'longline_business_failures_total{job="longline", dependency="nats"}', values: 0x75 3x4}
      - {series: 'longline_connect_request_seconds_bucket{job="longline", le="0.1"}', values: 0+999x80}
      - {series: 'longline_connect_request_seconds_bucket{job="longline", le="2"}', values: 0+1000x80}
      - {series: 'longline_connect_request_seconds_bucket{job="longline", le="+Inf"}', values: 0+1000x80}
      - {series: 'longline_connect_errors_total{job="longline", code="not_a_member"}', values: 0+50x80}
      - {series: 'longline_connect_refusals_total{job="longline", reason="token_expired"}', values: 0+50x80}
      - {series: 'longline_connect_slow_readers{job="longline"}', values: 20x80}
      - {series: 'longline_connect_pushes_total{job="longline"}', values: 0+1000x80}
      - {series: 'longline_connect_repairs_total{job="longline"}', values: 0+5x80}
      - {series: 'longline_business_export_backlog{job="longline", export="crm"}', values: 30x80}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 20m, exp_samples: []}

  - name: nothing is scraped
    interval: 15s
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{alertname="LonglineNoGateway"}', value: 1}]

  - name: everything else is wrong
    interval: 15s
    input_series:
      - {series: 'up{job="longline"}', values: 0x80}
      - {series: 'longline_connect_connections{job="longline"}', values: 1000x80}
      - {series: 'longline_connect_business_streams{job="longline"}', values: 0x80}
      - {series: 'longline_connect_directory_up{job="longline"}', values: 0x80}
      - {series: 'longline_business_failures_total{job="longline", dependency="database"}', values: 0+1x80}
      - {series: 'longline_business_failures_total{job="longline", dependency="nats"}', values: 0+1x80}
      - {series: 'longline_connect_request_seconds_bucket{job="longline", le="0.1"}', values: 0+900x80}
      - {series: 'longline_connect_request_seconds_bucket{job="longline", le="2"}', values: 0+1000x80}
      - {series: 'longline_connect_request_seconds_bucket{job="longline", le="+Inf"}', values: 0+1000x80}
      - {series: 'longline_connect_errors_total{job="longline", code="busy"}', values: 0+50x80}
      - {series: 'longline_connect_refusals_total{job="longline", reason="too_many_connections"}', values: 0+50x80}
      - {series: 'longline_connect_slow_readers{job="longline"}', values: 200x80}
      - {series: 'longline_connect_pushes_total{job="longline"}', values: 0+1000x80}
      - {series: 'longline_connect_repairs_total{job="longline"}', values: 0+500x80}
      - {series: 'longline_business_export_backlog{job="longline", export="crm"}', values: 2000+10x80}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="LonglineInstanceDown"}', value: 1}
          - {labels: '{alertname="LonglineGatewayCutOff"}', value: 1}
          - {labels: '{alertname="LonglineDatabaseFailing"}', value: 1}
          - {labels: '{alertname="LonglineDependencyFailing"}', value: 1}
          - {labels: '{alertname="LonglineRoutesDown"}', value: 1}
          - {labels: '{alertname="LonglineSlowRequests"}', value: 1}
          - {labels: '{alertname="LonglineOverloaded"}', value: 1}
          - {labels: '{alertname="LonglineRefusingConnections"}', value: 1}
          - {labels: '{alertname="LonglineSlowReaders"}', value: 1}
          - {labels: '{alertname="LonglinePushesMissing"}', value: 1}
          - {labels: '{alertname="LonglineExportBehind"}', value: 1}
