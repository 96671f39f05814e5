{{- range $name, $component := dict "ws" "connect" "devices" "connect" "http" "business" "api" "business" }}
{{- $values := get $.Values.services $name }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "longline.metadata" (list $ $name) | nindent 2 }}
  {{- with $values.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $values.type }}
  {{- if eq $values.type "LoadBalancer" }}
  # Keeps the client's address, by which limits and bans count.
  externalTrafficPolicy: Local
  {{- end }}
  {{- with $values.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector:
    {{- include "longline.selector" (list $ $component) | nindent 4 }}
  ports:
    - name: {{ $name }}
      port: {{ $values.port }}
      targetPort: {{ $name }}
      {{- with $values.nodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- end }}
---
# Headless: each gateway keeps a stream to every address behind this name.
apiVersion: v1
kind: Service
metadata:
  {{- include "longline.metadata" (list . "grpc") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "longline.selector" (list . "business") | nindent 4 }}
  ports:
    - {name: grpc, port: 9000, targetPort: grpc}
{{- range $component, $port := dict "connect" 9090 "business" 9091 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "longline.metadata" (list $ (printf "%s-ops" $component)) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "longline.selector" (list $ $component) | nindent 4 }}
  ports:
    - {name: ops, port: {{ $port }}, targetPort: ops}
{{- end }}
