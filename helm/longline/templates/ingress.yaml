{{- with .Values.ingress }}
{{- if .enabled }}
{{- if not (or $.Values.existingConfigSecret (dig "connect" "trusted_proxies" "" $.Values.config)) }}
{{- fail "ingress.enabled needs config.connect.trusted_proxies: without it all clients count as one address, and a few failed logins lock everyone out" }}
{{- end }}
{{- $nginx := "nginx.ingress.kubernetes.io/" }}
{{- $annotations := dict }}
{{- $timeout := toString (int .timeoutSeconds) }}
{{- /* Uploads are limited by the server, and resume only from the bytes that have reached it. */}}
{{- range $key, $value := dict "proxy-read-timeout" $timeout "proxy-send-timeout" $timeout "proxy-body-size" "0" "proxy-request-buffering" "off" }}
{{- $_ := set $annotations (print $nginx $key) $value }}
{{- end }}
{{- if $.Values.connect.tlsSecret }}
{{- $_ := set $annotations (print $nginx "backend-protocol") "HTTPS" }}
{{- end }}
{{- /* Two objects, since a backend's protocol is set for a whole Ingress. */}}
{{- range $service, $path := dict "ws" "/ws" "http" "/" }}
{{- $own := ternary $annotations (omit $annotations (print $nginx "backend-protocol")) (eq $service "ws") }}
{{- $values := merge (dict "annotations" (merge (deepCopy $.Values.ingress.annotations) $own)) (omit $.Values.ingress "annotations") }}
{{- include "longline.ingress" (list $ $service $path $values) }}
{{- end }}
{{- end }}
{{- if .api.enabled }}
{{- if eq .api.host .host }}
{{- fail "ingress.api.host must differ from ingress.host" }}
{{- end }}
{{- include "longline.ingress" (list $ "api" "/" .api) }}
{{- end }}
{{- end }}

{{- /* Takes (list $ SERVICE PATH VALUES). */}}
{{- define "longline.ingress" }}
{{- $ := first . }}
{{- $service := index . 1 }}
{{- $values := last . }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "longline.metadata" (list $ $service) | nindent 2 }}
  annotations: {{ toJson $values.annotations }}
spec:
  {{- with $values.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $values.tlsSecret }}
  tls:
    - {secretName: {{ quote . }}, hosts: [{{ quote $values.host }}]}
  {{- end }}
  rules:
    - host: {{ quote $values.host }}
      http:
        paths:
          - path: {{ index . 2 }}
            {{- /* Also for /ws: Traefik would rank an Exact path that short below the Prefix "/". */}}
            pathType: Prefix
            backend:
              service:
                name: {{ include "longline.name" $ }}-{{ $service }}
                port: {name: {{ $service }}}
{{- end }}
