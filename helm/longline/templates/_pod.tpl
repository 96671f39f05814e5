{{/* Takes (list $ USER SYSCTLS). With the next one, it meets the "restricted" Pod Security Standard. */}}
{{- define "longline.podBasics" -}}
{{- $user := index . 1 -}}
enableServiceLinks: false
automountServiceAccountToken: false
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: {{ $user }}
  runAsGroup: {{ $user }}
  fsGroup: {{ $user }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
  {{- with last . }}
  sysctls: {{ toJson . }}
  {{- end }}
{{- end -}}

{{- define "longline.containerSecurity" -}}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* Takes (list SECRET KEY FOLDER). */}}
{{- define "longline.file" -}}
{{- if first . }}
- secret: {name: {{ first . | quote }}, items: [{key: {{ index . 1 }}, path: {{ last . }}{{ index . 1 }}}]}
{{- end -}}
{{- end -}}

{{/* Takes (list $ COMPONENT). A whole volume and no subPath, so that changes reach running pods. */}}
{{- define "longline.configVolume" -}}
{{- $ := first . -}}
{{- $config := $.Values.existingConfigSecret | default (printf "%s-config" (include "longline.name" $)) -}}
{{- $files := list (list $config "longline.toml" "") -}}
{{- if ne (last .) "test" -}}
  {{- $files = append $files (list $.Values.redis.caSecret "ca.crt" "redis/") -}}
  {{- $files = append $files (list $.Values.nats.caSecret "ca.crt" "nats/") -}}
  {{- $files = append $files (list $.Values.nats.credentialsSecret "nats.creds" "nats/") -}}
{{- end -}}
{{- if eq (last .) "business" -}}
  {{- $files = append $files (list $.Values.database.caSecret "ca.crt" "database/") -}}
{{- else if eq (last .) "connect" -}}
  {{- $files = append $files (list $.Values.connect.tlsSecret "tls.crt" "tls/") -}}
  {{- $files = append $files (list $.Values.connect.tlsSecret "tls.key" "tls/") -}}
{{- end -}}
- name: config
  projected:
    defaultMode: 288 # 0440
    sources:
      {{- range $files }}{{ include "longline.file" . | replace "\n" "\n      " }}{{ end }}
{{- end -}}
