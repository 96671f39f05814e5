{{- $job := include "longline.job" . }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "longline.metadata" (list . "metrics") | fromYaml | merge (dict "labels" (deepCopy .Values.monitoring.labels)) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "longline.selector" (list . "") | nindent 6 }}
  endpoints:
    - port: ops
      interval: {{ .Values.monitoring.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ quote $job }}}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "longline.metadata" (list . "alerts") | fromYaml | merge (dict "labels" (deepCopy .Values.monitoring.labels)) | toYaml | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yml" | replace "job=\"longline\"" (printf "job=%q" $job) | trim | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "longline.metadata" (list . "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  longline.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
