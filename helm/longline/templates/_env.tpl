{{/* Takes (list SETTING VALUE). */}}
{{- define "longline.setting" }}
- {name: LONGLINE__{{ first . }}, value: {{ last . | quote }}}
{{- end -}}

{{/* Takes (list SETTING SECRET KEY OPTIONAL). */}}
{{- define "longline.secretSetting" }}
- name: LONGLINE__{{ first . }}
  valueFrom:
    secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ index . 2 }}, optional: {{ last . }}}
{{- end -}}

{{- define "longline.keysSecret" -}}
{{- .Values.existingSecret | default (printf "%s-keys" (include "longline.name" .)) -}}
{{- end -}}

{{/* Takes (list $ DEPENDENCY). */}}
{{- define "longline.urlSetting" -}}
{{- $ := first . -}}
{{- $values := get $.Values (last .) -}}
{{- $suffix := ternary (printf "%s-url" (last .)) (last . | replace "database" "postgresql") (not (empty $values.url)) -}}
{{- $secret := $values.existingSecret | default (printf "%s-%s" (include "longline.name" $) $suffix) -}}
{{- include "longline.secretSetting" (list (printf "%s__URL" (upper (last .))) $secret "url" false) -}}
{{- end -}}

{{/* The server refuses to start with neither this nor public keys. */}}
{{- define "longline.authEnv" -}}
{{- include "longline.secretSetting" (list "AUTH__SECRET" (include "longline.keysSecret" .) "auth-secret" true) -}}
{{- end -}}

{{- define "longline.sharedEnv" -}}
{{- $namespace := printf "%s_%s" .Release.Namespace .Release.Name | replace "." "_" -}}
{{- if gt (len $namespace) 64 }}{{ $namespace = sha256sum $namespace }}{{ end -}}
{{- include "longline.setting" (list "NAMESPACE" (.Values.config.namespace | default $namespace)) -}}
{{- include "longline.setting" (list "DRAIN__TIMEOUT" (printf "%ds" (int .Values.drainSeconds))) -}}
{{- include "longline.authEnv" . -}}
{{- include "longline.secretSetting" (list "CLUSTER_SECRET" (include "longline.keysSecret" .) "cluster-secret" false) -}}
{{- range list "redis" "nats" -}}
  {{- include "longline.urlSetting" (list $ .) -}}
  {{- if (get $.Values .).caSecret -}}
    {{- include "longline.setting" (list (printf "%s__CA_FILE" (upper .)) (printf "/etc/longline/%s/ca.crt" .)) -}}
  {{- end -}}
{{- end -}}
{{- if .Values.nats.credentialsSecret -}}
  {{- include "longline.setting" (list "NATS__CREDENTIALS_FILE" "/etc/longline/nats/nats.creds") -}}
{{- end -}}
{{- end -}}

{{/* Gateways face the internet, so they get neither the database's URL nor the API key. */}}
{{- define "longline.connectEnv" -}}
{{- $url := printf "http://%s-grpc.%s.svc:9000" (include "longline.name" .) .Release.Namespace -}}
{{- include "longline.setting" (list "CONNECT__BUSINESS_URL" $url) -}}
{{- if .Values.connect.tlsSecret -}}
  {{- include "longline.setting" (list "CONNECT__TLS_CERT_FILE" "/etc/longline/tls/tls.crt") -}}
  {{- include "longline.setting" (list "CONNECT__TLS_KEY_FILE" "/etc/longline/tls/tls.key") -}}
{{- end -}}
{{- end -}}

{{- define "longline.businessEnv" -}}
{{- $keys := include "longline.keysSecret" . -}}
{{- include "longline.setting" (list "DATA_DIR" "/data") -}}
{{- include "longline.urlSetting" (list . "database") -}}
{{- include "longline.secretSetting" (list "API_KEY" $keys "api-key" false) -}}
{{- include "longline.secretSetting" (list "SECOND_API_KEY" $keys "second-api-key" true) -}}
{{- if .Values.ingress.enabled -}}
  {{- $rest := printf "%s://%s" (ternary "s" "" .Values.ingress.https) .Values.ingress.host -}}
  {{- $given := .Values.config.business | default dict -}}
  {{- include "longline.setting" (list "BUSINESS__PUBLIC_URL" ($given.public_url | default (printf "http%s" $rest))) -}}
  {{- include "longline.setting" (list "BUSINESS__PUBLIC_WS_URL" ($given.public_ws_url | default (printf "ws%s/ws" $rest))) -}}
{{- end -}}
{{- $s3 := .Values.attachments.s3 -}}
{{- if $s3.bucket -}}
  {{- include "longline.setting" (list "ATTACHMENTS__S3_BUCKET" $s3.bucket) -}}
  {{- include "longline.setting" (list "ATTACHMENTS__S3_ENDPOINT" $s3.endpoint) -}}
  {{- include "longline.setting" (list "ATTACHMENTS__S3_REGION" $s3.region) -}}
  {{- if $s3.existingSecret -}}
    {{- include "longline.secretSetting" (list "ATTACHMENTS__S3_ACCESS_KEY_ID" $s3.existingSecret "access-key-id" false) -}}
    {{- include "longline.secretSetting" (list "ATTACHMENTS__S3_SECRET_ACCESS_KEY" $s3.existingSecret "secret-access-key" false) -}}
  {{- else if $s3.ambientCredentials -}}
    {{- include "longline.setting" (list "ATTACHMENTS__S3_AMBIENT_CREDENTIALS" "true") -}}
  {{- else -}}
    {{- fail "attachments.s3.bucket needs attachments.s3.existingSecret or attachments.s3.ambientCredentials" -}}
  {{- end -}}
{{- end -}}
{{- end -}}
