{{- if and .Values.existingConfigSecret (omit .Values.config "namespace") }}
{{- fail "existingConfigSecret takes the place of config: set only one (config.namespace may stay)" }}
{{- end }}
{{- if not .Values.existingConfigSecret }}
---
# Not a ConfigMap, since webhooks have secrets.
apiVersion: v1
kind: Secret
metadata:
  {{- include "longline.metadata" (list . "config") | nindent 2 }}
data:
  longline.toml: {{ include "longline.toml" . | b64enc }}
{{- end }}
{{- if not .Values.existingSecret }}
{{- $name := include "longline.keysSecret" . }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "longline.metadata" (list . "keys") | nindent 2 }}
data:
  {{- range list "api-key" "cluster-secret" "auth-secret" }}
  {{- if not (and (eq . "auth-secret") (include "longline.hasPublicKeys" $)) }}
  {{ . }}: {{ include "longline.keptSecret" (list $ $name .) | b64enc }}
  {{- end }}
  {{- end }}
{{- end }}
{{- range $dependency := list "database" "redis" "nats" }}
{{- $values := get $.Values $dependency }}
{{- if and $values.url $values.existingSecret }}
{{- fail (printf "set %s.url or %s.existingSecret, not both" $dependency $dependency) }}
{{- end }}
{{- if and (include "longline.isTrial" $values) (or $values.caSecret $values.credentialsSecret) }}
{{- fail (printf "certificates and credentials for %s need %s.url or %s.existingSecret" $dependency $dependency $dependency) }}
{{- end }}
{{- with $values.url }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "longline.metadata" (list $ (printf "%s-url" $dependency)) | nindent 2 }}
data:
  url: {{ b64enc . }}
{{- end }}
{{- end }}
