{{- if include "longline.isTrial" .Values.nats }}
{{ include "longline.trialAccess" (list . "nats" 4222 "nats://longline:%s@%s") }}
---
{{ include "longline.trialSet" (list . "nats" 4222) }}
          command: [nats-server, --user, longline, --pass, $(PASSWORD), --jetstream, --store_dir, /tmp]
{{- end }}
