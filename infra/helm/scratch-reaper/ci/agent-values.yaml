mode: agent
image:
  repository: registry.example.com/scratch-reaper
region: us-east-1
table: scratch-reaper-Table-EXAMPLE
engine: trino
coordinators: [http://trino.trino.svc:8080]
logins:
  secretName: scratch-reaper-logins
