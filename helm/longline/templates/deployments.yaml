{{- $ports := dict "connect" (dict "ws" 8085 "devices" 8086 "ops" 9090) "business" (dict "http" 8080 "api" 8081 "grpc" 9000 "ops" 9091) }}
{{- range $component := list "connect" "business" }}
{{- $values := get $.Values $component }}
{{- $self := list $ $component }}
{{- $selector := include "longline.selector" $self | fromYaml }}
{{- $hasFiles := and (eq $component "business") (not $.Values.attachments.s3.bucket) }}
{{- $affinity := deepCopy $values.affinity }}
{{- if and $hasFiles (eq $.Values.attachments.volume.accessMode "ReadWriteOnce") }}
  {{- /* Such a volume serves several pods only on one node. */}}
  {{- $together := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" $selector) }}
  {{- $key := "requiredDuringSchedulingIgnoredDuringExecution" }}
  {{- $terms := append (dig "podAffinity" $key list $affinity) $together }}
  {{- $affinity = mergeOverwrite $affinity (dict "podAffinity" (dict $key $terms)) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "longline.metadata" $self | nindent 2 }}
spec:
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge (deepCopy $selector) $values.podLabels | toJson }}
      annotations: {{ merge (dict "checksum/restart" (include "longline.restartChecksum" $)) $values.podAnnotations | toJson }}
    spec:
      {{- include "longline.podBasics" (list $ 10001 $values.sysctls) | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $values.preStopSeconds $.Values.drainSeconds 5 }}
      {{- with $.Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      {{- range $key, $value := set (pick $values "nodeSelector" "tolerations" "priorityClassName") "affinity" $affinity }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ toJson $selector }}
          matchLabelKeys: [pod-template-hash]
        {{- end }}
      containers:
        - name: im-{{ $component }}
          image: {{ include "longline.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [im-{{ $component }}, --config, /etc/longline/longline.toml]
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "longline.containerSecurity" $ | nindent 10 }}
          env:
            {{- include "longline.sharedEnv" $ | trim | nindent 12 }}
            {{- include (printf "longline.%sEnv" $component) $ | trim | nindent 12 }}
            {{- range $values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            {{- range $name, $port := get $ports $component }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          # /healthz answers while the server waits for its dependencies, so it needs no startup probe.
          livenessProbe:
            httpGet: {path: /healthz, port: ops}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 5
          {{- with $values.preStopSeconds }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ . }}}
          {{- end }}
          resources: {{ toJson $values.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/longline, readOnly: true}
            {{- if $hasFiles }}
            - {name: files, mountPath: /data}
            {{- end }}
            {{- range $values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- include "longline.configVolume" $self | nindent 8 }}
        {{- if $hasFiles }}
        - name: files
          persistentVolumeClaim:
            claimName: {{ $.Values.attachments.volume.existingClaim | default (printf "%s-files" (include "longline.name" $)) | quote }}
        {{- end }}
        {{- range $values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
