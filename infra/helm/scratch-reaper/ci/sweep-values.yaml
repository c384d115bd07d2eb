mode: sweep
image:
  repository: registry.example.com/scratch-reaper
region: us-east-1
serviceAccount:
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/scratch-reaper
logins:
  secretName: scratch-reaper-logins
caCert:
  secretName: corp-ca
defaults:
  max_delete_rate: 1000
sites:
  etl:
    roots: [s3a://my-bucket/clusters/etl]
    coordinators: [http://coordinator.etl.svc:25000]
    mode: delete
  adhoc:
    roots: [s3a://my-bucket/clusters/adhoc]
    coordinators: [http://coordinator.adhoc.svc:25000]
    sleeps: true
