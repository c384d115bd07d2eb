# sweep: a CronJob sweeps `sites`. It needs no stack, and its role needs infra/one-shot-policy.json.
# agent: a Deployment tells a stack which queries run. Its role needs only the stack's heartbeat policy.
mode: sweep

image:
  # No image is published: build infra/Containerfile, and push it to your registry.
  repository: ""
  # Empty is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The AWS region of the buckets or of the table. IRSA and Pod Identity set the cluster's own.
region: ""

# A stack's output TableName. The agent needs it. With it, a sweep obeys that stack's holds and pauses.
table: ""

serviceAccount:
  create: true
  # Empty is the release's name. For Pod Identity, associate the role with this name.
  name: ""
  # For IRSA: {eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/scratch-reaper}
  annotations: {}

# A Secret of yours with the coordinators' logins, as the JSON of docs/reference/sites-file.md.
logins:
  secretName: ""
  key: logins.json

# A Secret of yours with a CA to trust as well as the system's, as PEM.
caCert:
  secretName: ""
  key: ca.crt

# --- mode: sweep ---

# The sites file: each site under its name, with the keys of docs/reference/sites-file.md.
#   etl: {roots: [s3a://my-bucket/etl], coordinators: [http://coordinator.etl.svc:25000], mode: delete}
sites: {}
# Its [defaults].
defaults: {}

# Until this is true, each run is a dry run. Then the sites that have `mode: delete` delete.
delete: false
# A run in which more is due deletes nothing, and fails. Such as 500GiB; empty is unlimited.
maxDeleteBytes: ""
schedule: "17 * * * *"
suspend: false
# A run that is incomplete is tried again so often, over about ten minutes, so that a coordinator's rollout fails no Job.
retries: 6
# A Job that takes longer fails, so that it cannot hold up the next ones for ever.
activeDeadlineSeconds: 10800

# --- mode: agent ---

# The stack's name for this cluster. Empty is `default`.
site: ""
engine: impala
# Their web UIs. Write http:// before one that has no TLS.
coordinators: []
# The stack's HostTimeout, if that is not the default.
hostTimeout: ""

# --- both ---

# It needs the Prometheus Operator and kube-state-metrics.
prometheusRule:
  enabled: false
  labels: {}
  severity: warning
  # It fires when no sweep has succeeded for so long. Keep it above twice the schedule's period.
  hoursWithoutSuccess: 6

# Further flags and variables, such as AWS_ENDPOINT_URL or HTTPS_PROXY.
extraArgs: []
env: []

resources:
  requests: { cpu: 50m, memory: 64Mi }
  limits: { memory: 512Mi }

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}

# On OpenShift, set the three ids to null.
podSecurityContext:
  runAsUser: 65534
  runAsGroup: 65534
  fsGroup: 65534
