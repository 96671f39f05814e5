{{- if .Values.networkPolicy.enabled }}
{{- $peer := dict }}
{{- range list "connect" "business" }}
{{- $_ := set $peer . (dict "podSelector" (dict "matchLabels" (include "longline.selector" (list $ .) | fromYaml))) }}
{{- end }}
{{- $both := list $peer.connect $peer.business }}
{{- $metrics := .Values.networkPolicy.metricsFrom }}
{{- /* For each kind of pod, who may reach each port. */}}
{{- $rules := dict "connect" (dict "ws" "anyone" "devices" "anyone" "ops" $metrics) }}
{{- $_ := set $rules "business" (dict "http" "anyone" "api" .Values.networkPolicy.apiFrom "grpc" (list $peer.connect) "ops" $metrics) }}
{{- if include "longline.isTrial" .Values.database }}{{ $_ = set $rules "postgresql" (dict "postgresql" (list $peer.business)) }}{{ end }}
{{- if include "longline.isTrial" .Values.redis }}{{ $_ = set $rules "redis" (dict "redis" $both) }}{{ end }}
{{- if include "longline.isTrial" .Values.nats }}{{ $_ = set $rules "nats" (dict "nats" $both) }}{{ end }}
{{- range $component, $ports := $rules }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "longline.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "longline.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $from := $ports }}
    {{- /* To Kubernetes an empty list of peers means anyone, so that gets no rule. */}}
    {{- if $from }}
    - ports: [{port: {{ $port }}}]
      {{- if kindIs "slice" $from }}
      from: {{ toJson $from }}
      {{- end }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
