{{/* Takes (list $ SERVER PORT URL), where the URL has places for the password and the address. */}}
{{- define "longline.trialAccess" -}}
{{- $ := first . -}}
{{- $server := index . 1 -}}
{{- $name := printf "%s-%s" (include "longline.name" $) $server -}}
{{- $password := include "longline.keptSecret" (list $ $name "password") -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "longline.metadata" (list $ $server) | nindent 2 }}
  {{- if eq $server "postgresql" }}
  # The volume outlives an uninstall, and is of no use without this.
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
data:
  password: {{ b64enc $password }}
  url: {{ printf (last .) $password (printf "%s:%d" $name (index . 2)) | b64enc }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "longline.metadata" (list $ $server) | nindent 2 }}
spec:
  selector:
    {{- include "longline.selector" (list $ $server) | nindent 4 }}
  ports:
    - {name: {{ $server }}, port: {{ index . 2 }}}
{{- end -}}

{{/* Takes (list $ SERVER PORT). It ends inside the container, for the caller to go on. */}}
{{- define "longline.trialSet" -}}
{{- $ := first . -}}
{{- $server := index . 1 -}}
{{- $self := list $ $server -}}
{{- $name := printf "%s-%s" (include "longline.name" $) $server -}}
{{- $values := get $.Values.trial $server -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "longline.metadata" $self | nindent 2 }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels:
      {{- include "longline.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "longline.selector" $self | nindent 8 }}
    spec:
      {{- include "longline.podBasics" (list $ 999 list) | nindent 6 }}
      volumes:
        - {name: tmp, emptyDir: {}}
      containers:
        - name: {{ $server }}
          image: {{ quote $values.image }}
          {{- include "longline.containerSecurity" $ | nindent 10 }}
          resources: {{ toJson $values.resources }}
          ports:
            - {name: {{ $server }}, containerPort: {{ last . }}}
          readinessProbe:
            tcpSocket: {port: {{ $server }}}
            periodSeconds: 2
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ $name }}, key: password}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
{{- end -}}
