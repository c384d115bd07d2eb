{{- if .Values.serviceAccount.create }}
# It only carries the AWS role. It has no right on Kubernetes' API.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "scratch-reaper.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "scratch-reaper.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
