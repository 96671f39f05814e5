{{- if include "longline.isTrial" .Values.redis }}
{{ include "longline.trialAccess" (list . "redis" 6379 "redis://:%s@%s") }}
---
{{ include "longline.trialSet" (list . "redis" 6379) }}
          command: [redis-server, --requirepass, $(PASSWORD), --save, "", --dir, /tmp]
{{- end }}
