{{- if eq .Values.mode "sweep" }}
{{- $_ := required "mode is sweep: set sites, each with its roots and its coordinators" (keys .Values.sites | join "") }}
{{- $deleting := "" }}
{{- range $name, $site := .Values.sites }}
  {{- $coordinators := hasKey $site "coordinators" | ternary $site.coordinators $.Values.defaults.coordinators }}
  {{- $_ := required (printf "nothing is deleted without evidence: set sites.%s.coordinators" $name) (join "" $coordinators) }}
  {{- if eq ($site.mode | default $.Values.defaults.mode | default "") "delete" }}{{ $deleting = $name }}{{ end }}
{{- end }}
{{- if .Values.delete }}
  {{- $_ := required "delete is true, but no site would delete: give each that should `mode: delete`" $deleting }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "scratch-reaper.metadata" . | nindent 2 }}
data:
  sites.toml: |
    [defaults]
    {{- include "scratch-reaper.table" .Values.defaults | trim | nindent 4 }}
    {{- range $name, $site := .Values.sites }}

    [site.{{ $name }}]
    {{- include "scratch-reaper.table" $site | trim | nindent 4 }}
    {{- end }}
{{- end }}
