{{- if eq .Values.mode "agent" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "scratch-reaper.metadata" . | nindent 2 }}
spec:
  # The stack dates each list by the push before it, so two agents must not push for one cluster at once.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "scratch-reaper.selector" . | nindent 6 }}
  template:
    {{- include "scratch-reaper.pod" . | nindent 4 }}
{{- end }}
