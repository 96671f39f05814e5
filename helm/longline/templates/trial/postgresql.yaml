{{- if include "longline.isTrial" .Values.database }}
{{ include "longline.trialAccess" (list . "postgresql" 5432 "postgres://longline:%s@%s/postgres") }}
---
{{ include "longline.trialSet" (list . "postgresql" 5432) }}
            - {name: data, mountPath: /data}
          command:
            - sh
            - -ec
            # Made under another name, so that a first start that is interrupted leaves no half of a database.
            - |
              if [ ! -d /data/pg ]; then
                rm -rf /data/new
                echo "$PASSWORD" >/tmp/password
                initdb -D /data/new -U longline --pwfile /tmp/password -A scram-sha-256 -E UTF8 --no-locale
                echo 'host all all all scram-sha-256' >>/data/new/pg_hba.conf
                mv /data/new /data/pg
              fi
              chmod 700 /data/pg
              exec postgres -D /data/pg -h '*' -k /tmp
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.trial.postgresql.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.trial.postgresql.size }}}
{{- end }}
