{{/* One TOML value. Helm's toToml would write 10 as 10.0, which the server refuses for a count. */}}
{{- define "longline.tomlValue" -}}
{{- $parts := list -}}
{{- if kindIs "map" . -}}
  {{- range $key, $value := . -}}
    {{- $parts = append $parts (printf "%s = %s" (toRawJson $key) (include "longline.tomlValue" $value)) -}}
  {{- end -}}
  {{- printf "{ %s }" (join ", " $parts) -}}
{{- else if kindIs "slice" . -}}
  {{- range . }}{{ $parts = append $parts (include "longline.tomlValue" .) }}{{ end -}}
  {{- printf "[%s]" (join ", " $parts) -}}
{{- else -}}
  {{- toRawJson . -}}
{{- end -}}
{{- end -}}

{{- define "longline.toml" -}}
# Written by Helm from the value `config`.
{{- range $key, $value := .Values.config }}
{{ $key }} = {{ include "longline.tomlValue" $value }}
{{- end }}
{{ end -}}

{{/* Changes when something changes that a running server does not reload. */}}
{{- define "longline.restartChecksum" -}}
{{- $fixed := omit .Values.config "limits" "heartbeat" "device_heartbeat" "chat" "devices" "log" -}}
{{- $log := omit (.Values.config.log | default dict) "level" -}}
{{- list $fixed $log .Values.database.url .Values.redis.url .Values.nats.url | toJson | sha256sum -}}
{{- end -}}

{{/* Takes (list $ SECRET KEY): the value that the cluster has, or else a new one. */}}
{{- define "longline.keptSecret" -}}
{{- $found := lookup "v1" "Secret" (first .).Release.Namespace (index . 1) -}}
{{- dig "data" (last .) "" $found | b64dec | default (randAlphaNum 48) -}}
{{- end -}}
