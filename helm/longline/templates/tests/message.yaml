{{- $token := .Values.test.tokenSecret }}
{{- if or $token (not (include "longline.hasPublicKeys" .)) }}
{{- $name := include "longline.name" . }}
{{- $url := printf "ws://%s-ws:%d/ws" $name (int .Values.services.ws.port) }}
{{- with .Values.test.url }}{{ $url = . }}{{ end }}
# Logs in and sends through the whole cluster. It leaves one short conversation in the database.
apiVersion: v1
kind: Pod
metadata:
  {{- include "longline.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "longline.podBasics" (list . 10001 list) | nindent 2 }}
  restartPolicy: Never
  activeDeadlineSeconds: 120
  containers:
    - name: test
      image: {{ include "longline.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      {{- include "longline.containerSecurity" . | nindent 6 }}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 128Mi}
      {{- if $token }}
      command: [longline, send, --url, {{ quote $url }}, --token, $(TOKEN), --to, helm-test, Sent by helm test]
      env:
        - name: TOKEN
          valueFrom:
            secretKeyRef: {name: {{ quote $token }}, key: token}
      {{- else }}
      command: [longline, bench, direct, --url, {{ quote $url }}, --connections=2, --seconds=1, --rate=4, --config=/etc/longline/longline.toml]
      env:
        {{- include "longline.authEnv" . | trim | nindent 8 }}
      {{- end }}
      volumeMounts:
        - {name: config, mountPath: /etc/longline, readOnly: true}
  volumes:
    {{- include "longline.configVolume" (list . "test") | nindent 4 }}
{{- end }}
