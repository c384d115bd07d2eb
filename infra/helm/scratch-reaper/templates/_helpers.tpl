{{/* A CronJob's name may have 52 characters. */}}
{{- define "scratch-reaper.name" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "scratch-reaper.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "scratch-reaper.labels" -}}
{{ include "scratch-reaper.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "scratch-reaper.metadata" -}}
name: {{ include "scratch-reaper.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "scratch-reaper.labels" . | nindent 2 }}
{{- end -}}

{{- define "scratch-reaper.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "scratch-reaper.name" .) -}}
{{- else -}}
{{- required "serviceAccount.create is false: set serviceAccount.name to the one that has the AWS role" .Values.serviceAccount.name -}}
{{- end -}}
{{- end -}}

{{/* A table of the sites file. JSON's strings, lists, whole numbers and truth values are TOML's too. */}}
{{- define "scratch-reaper.table" -}}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}
{{ $key }} = {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "scratch-reaper.args" -}}
{{- $values := .Values -}}
{{- $args := list -}}
{{- if eq $values.mode "agent" -}}
  {{- $table := required "mode is agent: set table to the stack's output TableName" $values.table -}}
  {{- $args = list "heartbeat" "--table" $table "--engine" $values.engine -}}
  {{- $_ := required "mode is agent: set coordinators, such as {http://trino.trino.svc:8080}" (join "" $values.coordinators) -}}
  {{- range $values.coordinators }}{{ $args = concat $args (list "--coordinator" .) }}{{ end -}}
  {{- with $values.site }}{{ $args = concat $args (list "--site" .) }}{{ end -}}
  {{- with $values.hostTimeout }}{{ $args = concat $args (list "--host-timeout" .) }}{{ end -}}
{{- else -}}
  {{- $args = list "sweep" "--sites" "/etc/scratch-reaper/sites/sites.toml" -}}
  {{- with $values.table }}{{ $args = concat $args (list "--table" .) }}{{ end -}}
  {{- with $values.maxDeleteBytes }}{{ $args = concat $args (list "--max-delete-bytes" .) }}{{ end -}}
  {{- if $values.delete }}{{ $args = append $args "--delete" }}{{ end -}}
{{- end -}}
{{- if $values.logins.secretName -}}
  {{- $args = concat $args (list "--logins" "/etc/scratch-reaper/logins/logins.json") -}}
{{- end -}}
{{- if $values.caCert.secretName -}}
  {{- $args = concat $args (list "--ca-cert" "/etc/scratch-reaper/ca/ca.pem") -}}
{{- end -}}
{{- toYaml (concat $args $values.extraArgs) -}}
{{- end -}}

{{/* The pod of either mode. It meets the `restricted` standard, and has no token for Kubernetes' API. */}}
{{- define "scratch-reaper.pod" -}}
{{- $values := .Values -}}
{{- $isSweep := eq $values.mode "sweep" -}}
metadata:
  labels:
    {{- toYaml (merge (include "scratch-reaper.labels" . | fromYaml) $values.podLabels) | nindent 4 }}
  {{- with $values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  restartPolicy: {{ $isSweep | ternary "Never" "Always" }}
  serviceAccountName: {{ include "scratch-reaper.serviceAccount" . | quote }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    {{- $fixed := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
    {{- toYaml (merge $fixed $values.podSecurityContext) | nindent 4 }}
  {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $values $key }}
  {{ $key }}:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  containers:
    - name: scratch-reaper
      {{- $repository := required "set image.repository: build infra/Containerfile, and push it there" $values.image.repository }}
      image: {{ printf "%s:%s" $repository ($values.image.tag | default .Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args:
        {{- include "scratch-reaper.args" . | nindent 8 }}
      {{- $region := $values.region | empty | ternary list (list (dict "name" "AWS_REGION" "value" $values.region)) }}
      {{- with concat $region $values.env }}
      env:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      resources:
        {{- toYaml $values.resources | nindent 8 }}
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - { name: tmp, mountPath: /tmp }
        {{- if $isSweep }}
        - { name: sites, mountPath: /etc/scratch-reaper/sites, readOnly: true }
        {{- end }}
        {{- if $values.logins.secretName }}
        - { name: logins, mountPath: /etc/scratch-reaper/logins, readOnly: true }
        {{- end }}
        {{- if $values.caCert.secretName }}
        - { name: ca, mountPath: /etc/scratch-reaper/ca, readOnly: true }
        {{- end }}
  volumes:
    # For Kerberos.
    - name: tmp
      emptyDir: { medium: Memory, sizeLimit: 16Mi }
    {{- if $isSweep }}
    - name: sites
      configMap: { name: {{ include "scratch-reaper.name" . }} }
    {{- end }}
    {{- with $values.logins.secretName }}
    - name: logins
      secret:
        secretName: {{ quote . }}
        items: [{ key: {{ quote $values.logins.key }}, path: logins.json }]
    {{- end }}
    {{- with $values.caCert.secretName }}
    - name: ca
      secret:
        secretName: {{ quote . }}
        items: [{ key: {{ quote $values.caCert.key }}, path: ca.pem }]
    {{- end }}
{{- end -}}
