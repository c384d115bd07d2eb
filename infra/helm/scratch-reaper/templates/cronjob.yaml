{{- if eq .Values.mode "sweep" }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "scratch-reaper.metadata" . | nindent 2 }}
spec:
  schedule: {{ .Values.schedule | quote }}
  suspend: {{ .Values.suspend }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 1800
  jobTemplate:
    metadata:
      labels:
        {{- include "scratch-reaper.labels" . | nindent 8 }}
    spec:
      # Status 1 or 3 may pass with a coordinator's rollout, so the Job fails only if it lasts through every retry.
      backoffLimit: {{ .Values.retries | int }}
      activeDeadlineSeconds: {{ .Values.activeDeadlineSeconds | int }}
      podFailurePolicy:
        rules:
          # A node that is drained is no failure.
          - action: Ignore
            onPodConditions: [{ type: DisruptionTarget, status: "True" }]
          # Wrong settings do not pass.
          - action: FailJob
            onExitCodes: { containerName: scratch-reaper, operator: In, values: [2] }
      template:
        {{- include "scratch-reaper.pod" . | nindent 8 }}
{{- end }}
