{{- if .Values.prometheusRule.enabled }}
{{- $name := include "scratch-reaper.name" . }}
{{- $rule := .Values.prometheusRule }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml (merge (include "scratch-reaper.labels" . | fromYaml) $rule.labels) | nindent 4 }}
spec:
  groups:
    - name: {{ $name }}
      rules:
        {{- if eq .Values.mode "sweep" }}
        {{- $ours := printf "{namespace=%q, cronjob=%q}" .Release.Namespace $name }}
        - alert: ScratchReaperDoesNotSweep
          # One that has never succeeded goes by when it was made.
          expr: |
            time() - (
              max by (namespace, cronjob) (kube_cronjob_status_last_successful_time{{ $ours }})
              or max by (namespace, cronjob) (kube_cronjob_created{{ $ours }})
            ) > {{ mul $rule.hoursWithoutSuccess 3600 }}
          for: 5m
          annotations:
            summary: No sweep has succeeded for {{ $rule.hoursWithoutSuccess | int }} hours, so scratch is not freed.
        {{- else }}
        - alert: ScratchReaperAgentIsDown
          expr: |
            kube_deployment_status_replicas_available{{ printf "{namespace=%q, deployment=%q}" .Release.Namespace $name }} < 1
          for: 15m
          annotations:
            summary: The agent has not run for 15 minutes, so its stack frees no scratch.
        {{- end }}
            description: "Read its log: kubectl logs --namespace {{ .Release.Namespace }} --selector app.kubernetes.io/instance={{ .Release.Name }} --tail 40"
          labels:
            severity: {{ $rule.severity | quote }}
{{- end }}
