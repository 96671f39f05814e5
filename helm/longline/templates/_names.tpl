{{/* Short enough for a suffix, and for the labels that a StatefulSet derives from it. */}}
{{- define "longline.name" -}}
{{- $name := ternary .Release.Name (printf "%s-longline" .Release.Name) (contains "longline" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{/* Takes (list $ COMPONENT). An empty component selects the whole release. */}}
{{- define "longline.selector" -}}
app.kubernetes.io/name: longline
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end -}}

{{/* Takes (list $ SUFFIX). */}}
{{- define "longline.metadata" -}}
{{- $ := first . -}}
name: {{ include "longline.name" $ }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "longline.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
  helm.sh/chart: {{ $.Chart.Name }}-{{ $.Chart.Version | replace "+" "_" }}
{{- end -}}

{{- define "longline.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}

{{/* The Prometheus job, by which the alerts and the dashboard tell releases apart. */}}
{{- define "longline.job" -}}
{{ .Release.Namespace }}/{{ include "longline.name" . }}
{{- end -}}

{{/* Takes the values of a dependency. Not empty if the chart runs that server itself. */}}
{{- define "longline.isTrial" -}}
{{- if not (or .url .existingSecret) }}true{{ end -}}
{{- end -}}

{{/* Not empty if tokens are checked with public keys. */}}
{{- define "longline.hasPublicKeys" -}}
{{- if or (dig "auth" "jwks_url" "" .Values.config) (dig "auth" "public_key_files" "" .Values.config) }}true{{ end -}}
{{- end -}}
