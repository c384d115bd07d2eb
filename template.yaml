AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: scratch-reaper frees the scratch files that crashed query engines leave in S3.

# `&name` marks a value and `*name` repeats it. `sam build` expands both before CloudFormation sees them.
# What is too long for a parameter's Description follows it in `##` lines, which only docs/reference/parameters.md
# shows. After a change to a parameter or an output, run `make reference`.

Metadata:
  cfn-lint:
    config:
      # They try the empty defaults of SecurityGroupIds and ScratchBucket, which the Rules and Conditions keep out.
      ignore_checks: [W1031, W1033]

Parameters:
  ScratchBucket:
    Type: String
    Default: ""
    Description: The existing bucket that holds scratch, in this region. With ScratchRoots it may be empty.
    ## A directory bucket and an access point's alias are refused.
    # IAM policies and events know nothing of an access point's alias.
    AllowedPattern: ^(?!.*(--x-s3|--xa-s3|-s3alias|--ol-s3|--op-s3|--table-s3|\.mrap)$)([A-Za-z0-9][A-Za-z0-9._-]{2,254})?$
    ConstraintDescription: must be a general purpose bucket's own name, and no alias, URL or path
  ScratchPath:
    Type: String
    Default: ""
    Description: The path in scratch_dirs, such as scratch/impala-test. Empty for the top of the bucket.
    ## A slash at either end is ignored. For Impala the root is `impala-scratch/` below this path, so leave that name
    ## out. For another engine or with a `Layout`, the path is the root. With a `Layout` it may not be empty.
    # IAM would read * ? and $ as patterns, and so widen the right to delete.
    AllowedPattern: ^(?!\s)(?!.*\s$)/?([^/*?$:,]+/)*[^/*?$:,]*$
    ConstraintDescription: "must be the path alone, with no // and none of * ? $ : ,"
  Coordinators:
    Type: String
    Default: ""
    Description: URLs of the coordinators' web UI, comma-separated. Empty if heartbeats are pushed.
    ## One is enough, since the others are discovered. Empty turns the poller off.
    AllowedPattern: ^(?!.*(^|,|//)[^/?,]*@).*$
    ConstraintDescription: must hold no login, which belongs in CoordinatorSecret
  Mode:
    Type: String
    Default: dry-run
    Description: dry-run records what would go and has no right to delete.
    AllowedValues: [dry-run, delete]
  CoordinatorSecret:
    Type: String
    Default: ""
    Description: A Secrets Manager ARN with the coordinators' login and TLS settings.
    ## [The logins secret](sites-file.md#the-logins-secret) lists its keys.
    AllowedPattern: ^(arn:[a-z-]+:secretsmanager:[a-z0-9-]+:[0-9]{12}:secret:[A-Za-z0-9/_+=.@-]+-[A-Za-z0-9]{6})?$
    ConstraintDescription: must be the whole ARN of a secret, with its six last characters
  AllowHosts:
    Type: String
    Default: ""
    Description: Further hosts that may be sent the login, comma-separated.
    ## Each is a name, an IP address or `*.domain`.
  KerberosLayer:
    Type: String
    Default: ""
    Description: The ARN of a layer with MIT Kerberos in lib/, for a poller whose runtime lacks it.
    AllowedPattern: ^(arn:[a-z-]+:lambda:[a-z0-9-]+:[0-9]{12}:layer:[A-Za-z0-9_-]+:[0-9]+)?$
    ConstraintDescription: must be the ARN of a layer, with its version

  ScratchRoots:
    Type: String
    Default: ""
    Description: Where the sites of a sites file may lie, such as dw-a/*/impala-scratch/,trino-spool/
    ## See [several clusters](../sites.md#scratchroots).
    AllowedPattern: ^(?!.*(,$|(--[a-z]+-s3|-s3alias|\.mrap)/))([A-Za-z0-9][\w.-]{2,62}/([^/?$:,@]+/){0,4}(,|$)){0,6}$
    ConstraintDescription: must be up to 6 of bucket/pattern/ with commas between, each up to 4 directories deep
  SiteConcurrency:
    Type: Number
    Default: 20
    Description: The most sites that are polled, and the most that are swept, at once.
    MinValue: 2
    MaxValue: 1000

  Engine:
    Type: String
    Default: impala
    Description: The engine that writes the scratch.
    ## `doris` needs a `Layout`.
    AllowedValues: [impala, doris, trino, starrocks]
  Layout:
    Type: String
    Default: ""
    Description: A regular expression for keys below ScratchPath, in place of the engine's own layout.
    ## See [any other layout](../engines.md#any-other-layout).
  Files:
    Type: String
    Default: ""
    Description: With a Layout, a regular expression for the keys in a prefix. Empty keeps all.
    ## A key that does not match keeps its whole prefix. A `Layout` without `Files` raises `failing-deletes`.
  PrivateScratch:
    Type: String
    Default: ""
    Description: Whether only its writer reads scratch, so that a dead host's can go.
    ## Empty is `true` for Impala's own layout, and `false` for any other.
    AllowedValues: ["", "true", "false"]

  # Empty is the release's own value, so that a later change of it reaches deployed stacks.
  QueryGrace:
    Type: String
    Default: ""
    Description: The scratch of a query that wrote within this time is kept. Empty is 5m.
    ## Raise it for more time to `hold` something, or if a new coordinator is slow to appear in its cluster's list of
    ## members.
    AllowedPattern: &duration ^((?=.*[1-9])([0-9]+[smhd] ?)+)?$
    ConstraintDescription: &duration-hint must be above zero, with a unit, such as 90s, 5m or 6h
  HostTimeout:
    Type: String
    Default: ""
    Description: A daemon that its cluster leaves out for this long is gone. Empty is 15m.
    ## Raise it if hosts drop out for longer and come back with their queries.
    AllowedPattern: *duration
    ConstraintDescription: *duration-hint
  OrphanAge:
    Type: String
    Default: ""
    Description: Without proof of its end, a query must have written nothing for this long. Empty is 24h.
    ## Raise it if a query that the stack cannot hear may idle for longer: another cluster's, or a load of StarRocks
    ## or Doris.
    AllowedPattern: *duration
    ConstraintDescription: *duration-hint
  ClusterTimeout:
    Type: String
    Default: ""
    Description: A site that is silent and writes nothing for this long is gone. May be never. Empty is 7d.
    ## Raise it if the network between the stack and the cluster might be down for longer.
    AllowedPattern: ^(never|(?=.*[1-9])([0-9]+[smhd] ?)+)?$
    ConstraintDescription: must be never or a duration above zero, with a unit, such as 24h or 2d
  Sleeps:
    Type: String
    Default: "false"
    Description: The cluster is suspended at times, so doctor accepts its silence.
    AllowedValues: ["true", "false"]

  Events:
    Type: String
    Default: eventbridge
    Description: How the bucket's events reach the queue. With none, only the scan finds scratch.
    ## See [how events arrive](../deploy.md#choose-how-events-arrive).
    AllowedValues: [eventbridge, notification, none]
  ScanInterval:
    Type: String
    Default: 1h
    Description: How often the root is listed for what events missed.
    ## With `Events=none`, new scratch can go unseen for this long. A large root is listed
    ## [less often](../cost.md#events-or-scans).
    AllowedPattern: *duration
    ConstraintDescription: *duration-hint
  MaxDeleteRate:
    Type: String
    Default: "2000"
    Description: The most keys deleted in a second. 0 is unlimited.
    ## Running queries share the bucket's request rate.
    AllowedPattern: ^[0-9]{1,9}$
    ConstraintDescription: must be a whole number, such as 2000
  MaxDeleteBytes:
    Type: String
    Default: ""
    Description: The most that a site deletes in a UTC day. If more is due, it pauses itself. Empty is unlimited.
    ## It covers all of the site's roots. `kB` to `PB` are powers of 1,000; `GiB`, `G` and the like are powers of 1,024.
    AllowedPattern: ^((?=[0-9.]*[1-9])[0-9]+(\.[0-9]+)? ?([KkMmGgTtPp]([Ii]?[Bb])?|[Bb])?)?$
    ConstraintDescription: must be a positive size, such as 500GiB or 2TB
  KeepVersions:
    Type: String
    Default: "false"
    Description: In a versioned bucket, leave old versions to a lifecycle rule.
    ## `true` takes `s3:DeleteObjectVersion` from the role, and those bytes do not count as freed.
    AllowedValues: ["true", "false"]

  SubnetIds:
    Type: String
    Default: ""
    Description: Subnets from which the coordinators can be reached, comma-separated. Empty means no VPC.
    ## They need `SecurityGroupIds`, and [a way to reach AWS](../deploy.md#a-cluster-in-a-private-network).
    AllowedPattern: ^(subnet-[0-9a-f]+(,subnet-[0-9a-f]+)*)?$
    ConstraintDescription: must be subnet ids with commas and no spaces between them
  SecurityGroupIds:
    Type: String
    Default: ""
    Description: Security groups for the functions in those subnets, comma-separated.
    AllowedPattern: ^(sg-[0-9a-f]+(,sg-[0-9a-f]+)*)?$
    ConstraintDescription: must be security group ids with commas and no spaces between them
  VpcFunctions:
    Type: String
    Default: poller
    Description: Which functions run in those subnets.
    AllowedValues: [poller, all]
  PermissionsBoundary:
    Type: String
    Default: ""
    Description: The ARN of a policy that bounds all three roles.
    ## See [what it must allow](../security.md#what-each-role-can-do).
    AllowedPattern: ^(arn:[a-z-]+:iam::(aws|[0-9]{12}):policy/.+)?$
    ConstraintDescription: must be the ARN of an IAM policy
  KmsKey:
    Type: String
    Default: ""
    Description: The ARN of a customer managed key for what the stack stores.
    ## See [the key's policy](../security.md#a-customer-managed-key).
    AllowedPattern: &key-arn ^(arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/[A-Za-z0-9-]+)?$
    ConstraintDescription: &key-hint must be the ARN of a key, not of an alias
  BucketKmsKey:
    Type: String
    Default: ""
    Description: The ARN of an SSE-KMS bucket's key, to measure unfinished uploads.
    ## Without it the sweeper warns, dates an unfinished upload by its start, and counts it as empty.
    AllowedPattern: *key-arn
    ConstraintDescription: *key-hint

  AlarmTopic:
    Type: String
    Default: ""
    Description: The ARN of an SNS topic that gets the alerts and the alarms.
    AllowedPattern: ^(arn:[a-z-]+:sns:[a-z0-9-]+:[0-9]{12}:[A-Za-z0-9_-]+)?$
    ConstraintDescription: must be the ARN of a standard SNS topic
  AlarmEmail:
    Type: String
    Default: ""
    Description: An email address that gets the alerts and the alarms, once it has confirmed.
    AllowedPattern: ^([^@\s,]+@[^@\s,]+)?$
    ConstraintDescription: must be one email address
  Metrics:
    Type: String
    Default: "false"
    Description: Send every metric to CloudWatch, and make a dashboard. It costs about $10 a month.
    ## [The numbers](metrics.md) are in the log either way.
    AllowedValues: ["true", "false"]
  LogRetentionDays:
    Type: Number
    Default: 30
    Description: How long the functions' logs are kept.
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
  SweepMemory:
    Type: Number
    Default: 1024
    Description: The sweeper's memory in MB, which also buys its CPU. Allow 256 for every 100,000 prefixes.
    MinValue: 256
    MaxValue: 10240
  Architecture:
    Type: String
    Default: arm64
    Description: The functions' processor, arm64 or x86_64.
    ## From the source, give `sam build` and `sam deploy` the same value.
    AllowedValues: [arm64, x86_64]

Rules:
  SomethingIsServed:
    RuleCondition: !Equals [!Ref ScratchBucket, ""]
    Assertions:
      - Assert: !And [!Not [!Equals [!Ref ScratchRoots, ""]], !Equals [!Ref Coordinators, ""]]
        AssertDescription: Give ScratchBucket, or ScratchRoots and no Coordinators.
  ALayoutNeverHasTheWholeBucket:
    RuleCondition: !And [!Not [!Equals [!Ref Layout, ""]], !Not [!Equals [!Ref ScratchBucket, ""]]]
    Assertions:
      - Assert: !Not [!Or [!Equals [!Ref ScratchPath, ""], !Equals [!Ref ScratchPath, /]]]
        AssertDescription: With a Layout, ScratchPath is the root and must not be empty.
  DorisAndFilesNeedALayout:
    RuleCondition: !Or [!Equals [!Ref Engine, doris], !Not [!Equals [!Ref Files, ""]]]
    Assertions:
      - Assert: !Not [!Equals [!Ref Layout, ""]]
        AssertDescription: Engine=doris and Files need a Layout. Doris's own layout is for local disks.
  SubnetsNeedSecurityGroups:
    RuleCondition: !Not [!Equals [!Ref SubnetIds, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref SecurityGroupIds, ""]]
        AssertDescription: SubnetIds needs SecurityGroupIds.
  VpcSettingsNeedSubnets:
    RuleCondition: !Or [!Not [!Equals [!Ref SecurityGroupIds, ""]], !Equals [!Ref VpcFunctions, all]]
    Assertions:
      - Assert: !Not [!Equals [!Ref SubnetIds, ""]]
        AssertDescription: SecurityGroupIds and VpcFunctions=all need SubnetIds.

Conditions:
  Deletes: !Equals [!Ref Mode, delete]
  DeletesVersions: !And [!Condition Deletes, !Equals [!Ref KeepVersions, "false"]]
  HasBucket: !Not [!Equals [!Ref ScratchBucket, ""]]
  HasRoots: !Not [!Equals [!Ref ScratchRoots, ""]]
  NoPath: !Or [!Equals [!Ref ScratchPath, ""], !Equals [!Ref ScratchPath, /]]
  ImpalaLayout: !And [!Equals [!Ref Engine, impala], !Equals [!Ref Layout, ""]]
  RootIsTheTop: !And [!Condition NoPath, !Not [!Condition ImpalaLayout]]
  IsTrino: !Equals [!Ref Engine, trino]
  Polls: !Not [!Equals [!Ref Coordinators, ""]]
  HasEvents: !Not [!Equals [!Ref Events, none]]
  UsesEventBridge: !Equals [!Ref Events, eventbridge]
  HasSecret: !Not [!Equals [!Ref CoordinatorSecret, ""]]
  HasLayer: !Not [!Equals [!Ref KerberosLayer, ""]]
  PollerInVpc: !Not [!Equals [!Ref SubnetIds, ""]]
  AllInVpc: !And [!Condition PollerInVpc, !Equals [!Ref VpcFunctions, all]]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundary, ""]]
  HasKey: !Not [!Equals [!Ref KmsKey, ""]]
  HasBucketKey: !Not [!Equals [!Ref BucketKmsKey, ""]]
  HasTopic: !Not [!Equals [!Ref AlarmTopic, ""]]
  HasEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasAnyTopic: !Or [!Condition HasTopic, !Condition HasEmail]
  HasMetrics: !Equals [!Ref Metrics, "true"]

Globals:
  Function:
    Handler: bootstrap
    Runtime: provided.al2023
    Architectures: [!Ref Architecture]
    KmsKeyArn: &key !If [HasKey, !Ref KmsKey, !Ref AWS::NoValue]
    Environment:
      Variables:
        SCRATCH_REAPER_TABLE: !Ref Table
        SCRATCH_REAPER_STACK: !Ref AWS::StackName
        SCRATCH_REAPER_BUCKET: !Ref ScratchBucket
        SCRATCH_REAPER_PATH: !Ref ScratchPath
        SCRATCH_REAPER_SCRATCH_ROOTS: !Ref ScratchRoots
        SCRATCH_REAPER_SLEEPS: !Ref Sleeps
        SCRATCH_REAPER_ENGINE: !Ref Engine
        SCRATCH_REAPER_LAYOUT: !Ref Layout
        SCRATCH_REAPER_FILES: !Ref Files
        SCRATCH_REAPER_PRIVATE_SCRATCH: !Ref PrivateScratch
        SCRATCH_REAPER_COORDINATORS: !Ref Coordinators
        SCRATCH_REAPER_MODE: !Ref Mode
        SCRATCH_REAPER_QUERY_GRACE: !Ref QueryGrace
        SCRATCH_REAPER_HOST_TIMEOUT: !Ref HostTimeout
        SCRATCH_REAPER_ORPHAN_AGE: !Ref OrphanAge
        SCRATCH_REAPER_CLUSTER_TIMEOUT: !Ref ClusterTimeout
        SCRATCH_REAPER_SCAN_INTERVAL: !Ref ScanInterval
        SCRATCH_REAPER_MAX_DELETE_RATE: !Ref MaxDeleteRate
        SCRATCH_REAPER_MAX_DELETE_BYTES: !Ref MaxDeleteBytes
        SCRATCH_REAPER_KEEP_VERSIONS: !Ref KeepVersions
        SCRATCH_REAPER_EVENTS: !Ref Events
        SCRATCH_REAPER_QUEUE_ARN: !GetAtt Queue.Arn
        SCRATCH_REAPER_QUEUE_URL: !Ref Queue
        SCRATCH_REAPER_DEAD_LETTER_URL: !Ref DeadLetterQueue
        SCRATCH_REAPER_SECRET: !Ref CoordinatorSecret
        SCRATCH_REAPER_ALLOW_HOSTS: !Ref AllowHosts
        SCRATCH_REAPER_METRICS: !Ref Metrics

Resources:
  # What we know. It holds the audit trail, so it outlives a stack that ever worked.
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: pk, AttributeType: S }
        - { AttributeName: sk, AttributeType: S }
      KeySchema:
        - { AttributeName: pk, KeyType: HASH }
        - { AttributeName: sk, KeyType: RANGE }
      TimeToLiveSpecification: { AttributeName: expires, Enabled: true }
      SSESpecification: !If [HasKey, { SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKey }, !Ref AWS::NoValue]

  # Events: bucket -> EventBridge or a notification -> queue -> IngestFunction.
  ObjectCreatedRule:
    Type: AWS::Events::Rule
    Condition: UsesEventBridge
    Properties:
      EventPattern:
        source: [aws.s3]
        detail-type: [Object Created]
        detail:
          bucket:
            # CloudFormation has no loops. Cutting at each slash leaves the buckets, and scraps that name none.
            name: !If
              - HasRoots
              - !Split [",", !Join [",-/", !Split [/, &places !Join ["/,", [!If [HasBucket, !Ref ScratchBucket, "-"], !Ref ScratchRoots]]]]]
              - [!Ref ScratchBucket]
          object:
            key:
              # The root: ScratchPath with no slash before it and one after it, then impala-scratch/ for Impala.
              # Splitting on // drops a doubled slash; the *, which no ScratchPath holds, marks the start.
              - prefix: !If
                  - HasRoots
                  - ""
                  - &root !Select
                    - 1
                    - !Split
                      - "*/"
                      - !Join
                        - /
                        - !Split
                          - //
                          - !Sub
                            - "*/${Path}/${Leaf}"
                            - Path: !If [NoPath, "", !Ref ScratchPath]
                              Leaf: !If [ImpalaLayout, impala-scratch/, ""]
              # Sources disagree on whether EventBridge encodes keys. This is the root as it would be if so.
              - prefix: !Join ["%3D", !Split ["=", !Join [+, !Split [" ", !Join ["%2B", !Split [+, *root]]]]]]
      Targets:
        - { Id: queue, Arn: !GetAtt Queue.Arn }

  Queue:
    Type: AWS::SQS::Queue
    Properties:
      # Six times the function's timeout, plus the batching window.
      VisibilityTimeout: 300
      RedrivePolicy: { deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 5 }
      KmsMasterKeyId: *key
      SqsManagedSseEnabled: &sqs-key !If [HasKey, !Ref AWS::NoValue, true]

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600
      KmsMasterKeyId: *key
      SqsManagedSseEnabled: *sqs-key

  # Every route stays open, so that changing routes loses no event. An event alone never justifies a delete.
  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: HasEvents
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - !If
            - UsesEventBridge
            - Effect: Allow
              Principal: { Service: events.amazonaws.com }
              Action: sqs:SendMessage
              Resource: !GetAtt Queue.Arn
              Condition:
                ArnEquals:
                  aws:SourceArn: !GetAtt ObjectCreatedRule.Arn
            - !Ref AWS::NoValue
          - Effect: Allow
            Principal: { Service: s3.amazonaws.com }
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnLike:
                aws:SourceArn: &buckets !If
                  - HasRoots
                  - !Split [",", !Join [",arn:*:s3:::-/", !Split [/,
                      !Join ["", ["arn:*:s3:::", !Join [",arn:*:s3:::", !Split [",", *places]]]]]]]
                  - &bucket !Sub arn:${AWS::Partition}:s3:::${ScratchBucket}
              StringEquals:
                aws:SourceAccount: !Ref AWS::AccountId
          - Effect: Allow
            Principal: { Service: sns.amazonaws.com }
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnLike:
                aws:SourceArn: !Sub arn:${AWS::Partition}:sns:${AWS::Region}:${AWS::AccountId}:*

  IngestFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: scratch-reaper-lambda }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-ingest
      Description: Turns object-created events into one row for each prefix
      CodeUri: .
      MemorySize: 128
      Timeout: 30
      Role: !GetAtt IngestRole.Arn
      VpcConfig: !If
        - AllInVpc
        - &vpc { SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds] }
        - !Ref AWS::NoValue
      # The function writes JSON itself; Lambda's own JSON format would hide the embedded metrics.
      LoggingConfig: { LogGroup: !Ref IngestLogs, LogFormat: Text }
      Environment:
        Variables: { SCRATCH_REAPER_FUNCTION: ingest }

  IngestFromQueue:
    Type: AWS::Lambda::EventSourceMapping
    Condition: HasEvents
    Properties:
      FunctionName: !Ref IngestFunction
      EventSourceArn: !GetAtt Queue.Arn
      # A batch costs one write for each prefix in it. Nothing falls due sooner than the query grace anyway.
      BatchSize: 2000
      MaximumBatchingWindowInSeconds: 120
      FunctionResponseTypes: [ReportBatchItemFailures]
      # A burst waits in the queue, and leaves concurrency to the sweep: a new account may have as little as 10. Each
      # instance also has batches of its own, and so its own writes.
      ScalingConfig: { MaximumConcurrency: 2 }

  IngestLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-ingest
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: *key

  IngestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: &lambda-assumes
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      PermissionsBoundary: &boundary !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      ManagedPolicyArns: !If [AllInVpc, [!Ref NetworkPolicy], !Ref AWS::NoValue]
      Policies:
        - PolicyName: ingest
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt IngestLogs.Arn
              # Only through a service to which the role has rights of its own. Metrics are log lines too.
              - &use-key !If
                - HasKey
                - Effect: Allow
                  Action: [kms:Encrypt, kms:Decrypt, kms:ReEncrypt*, kms:GenerateDataKey*, kms:DescribeKey]
                  Resource: !Ref KmsKey
                  Condition:
                    StringEquals:
                      kms:ViaService:
                        - !Sub logs.${AWS::Region}.amazonaws.com
                        - !Sub dynamodb.${AWS::Region}.amazonaws.com
                        - !Sub sqs.${AWS::Region}.amazonaws.com
                - !Ref AWS::NoValue
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: dynamodb:UpdateItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["*#prefixes#*", default#unclaimed]
              - &log-changes
                Effect: Allow
                Action: dynamodb:PutItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["*#changes"]
              - &read-sites
                Effect: Allow
                Action: dynamodb:GetItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringEquals:
                    dynamodb:LeadingKeys: ["default#sites"]

  # Heartbeats: polled from the coordinators, or pushed by whoever holds HeartbeatPolicy.
  PollFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: scratch-reaper-lambda }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-poll
      Description: Asks the coordinators who is alive and which queries run
      CodeUri: .
      MemorySize: 256
      Timeout: 50
      Role: !GetAtt PollRole.Arn
      Layers: !If [HasLayer, [!Ref KerberosLayer], !Ref AWS::NoValue]
      VpcConfig: !If [PollerInVpc, *vpc, !Ref AWS::NoValue]
      LoggingConfig: { LogGroup: !Ref PollLogs, LogFormat: Text }
      Environment:
        Variables: { SCRATCH_REAPER_FUNCTION: poll }
      # The next minute's run is the retry.
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }
      Events:
        EachMinute:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            Input: "{}"
            State: !If [Polls, ENABLED, DISABLED]
            RetryPolicy: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }

  PollLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-poll
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: *key

  PollRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: *lambda-assumes
      PermissionsBoundary: *boundary
      ManagedPolicyArns: !If [PollerInVpc, [!Ref NetworkPolicy], !Ref AWS::NoValue]
      Policies:
        - PolicyName: poll
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt PollLogs.Arn
              - *use-key
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["*#watch"]
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["*#prefixes#*", "*#changes", "*#controls"]
              - *read-sites
              - !If
                - HasRoots
                - Effect: Allow
                  Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                  Resource: !GetAtt PollQueue.Arn
                - !Ref AWS::NoValue
              - !If
                - HasSecret
                - Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Ref CoordinatorSecret
                - !Ref AWS::NoValue
              # The secret may have any key, so the secret is named and the key is not.
              - !If
                - HasSecret
                - Effect: Allow
                  Action: kms:Decrypt
                  Resource: "*"
                  Condition:
                    StringLike:
                      kms:ViaService: secretsmanager.*.amazonaws.com
                    StringEquals:
                      kms:EncryptionContext:SecretARN: !Ref CoordinatorSecret
                - !Ref AWS::NoValue

  HeartbeatPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Lets a daemon write scratch-reaper heartbeats and nothing else
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: dynamodb:PutItem
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringEquals:
                dynamodb:LeadingKeys: ["default#heartbeats"]
          - &table-key !If
            - HasKey
            - Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref KmsKey
              Condition:
                StringEquals:
                  kms:ViaService: !Sub dynamodb.${AWS::Region}.amazonaws.com
            - !Ref AWS::NoValue

  SiteHeartbeatPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasRoots
    Properties:
      Description: Lets a role write the heartbeats of the site that its tag scratch-reaper-site names
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: dynamodb:PutItem
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringEquals:
                dynamodb:LeadingKeys: ["${aws:PrincipalTag/scratch-reaper-site}#heartbeats"]
          - *table-key

  # Sites: each minute the sweeper sends each site's name to both queues. A message that waits a minute is dropped.
  PollQueue: &work-queue
    Type: AWS::SQS::Queue
    Condition: HasRoots
    Properties: { VisibilityTimeout: 180, MessageRetentionPeriod: 60 }

  SweepQueue: *work-queue

  PollFromQueue:
    Type: AWS::Lambda::EventSourceMapping
    Condition: HasRoots
    Properties:
      FunctionName: !Ref PollFunction
      EventSourceArn: !GetAtt PollQueue.Arn
      # One site to an invocation, so that its crash or its wait is its own.
      BatchSize: 1
      # With this, Lambda does not slow the queue down after a failure.
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig: &site-concurrency { MaximumConcurrency: !Ref SiteConcurrency }

  SweepFromQueue:
    Type: AWS::Lambda::EventSourceMapping
    Condition: HasRoots
    Properties:
      FunctionName: !Ref SweepFunction
      EventSourceArn: !GetAtt SweepQueue.Arn
      BatchSize: 1
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig: *site-concurrency

  # The sweep: the only function with any right to the bucket.
  SweepFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: scratch-reaper-lambda }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-sweep
      Description: Decides on each prefix, and deletes those that no query can need
      CodeUri: .
      MemorySize: !Ref SweepMemory
      Timeout: 180
      Role: !GetAtt SweepRole.Arn
      VpcConfig: !If [AllInVpc, *vpc, !Ref AWS::NoValue]
      LoggingConfig: { LogGroup: !Ref SweepLogs, LogFormat: Text }
      Environment:
        Variables:
          SCRATCH_REAPER_FUNCTION: sweep
          SCRATCH_REAPER_POLL_QUEUE_URL: !If [HasRoots, !Ref PollQueue, ""]
          SCRATCH_REAPER_SWEEP_QUEUE_URL: !If [HasRoots, !Ref SweepQueue, ""]
          SCRATCH_REAPER_ALARM_TOPIC: !Ref AlarmTopic
          SCRATCH_REAPER_EMAIL_TOPIC: !If [HasEmail, !Ref EmailTopic, ""]
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }
      Events:
        EachMinute:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            Input: "{}"
            RetryPolicy: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }

  SweepLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-sweep
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: *key

  SweepRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: *lambda-assumes
      PermissionsBoundary: *boundary
      ManagedPolicyArns: !If [AllInVpc, [!Ref NetworkPolicy], !Ref AWS::NoValue]
      Policies:
        - PolicyName: sweep
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt SweepLogs.Arn
              - *use-key
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys:
                      ["*#prefixes#*", "*#watch", "*#journal", "*#condemned", "*#controls", "*#lease", "*#rate",
                       default#stack, default#alerts, default#unclaimed]
              - *log-changes
              # An agent may read nothing. Trino's learns which queries to confirm from the item that it replaces.
              - Effect: Allow
                Action: dynamodb:UpdateItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["*#heartbeats"]
                    dynamodb:Attributes: [pk, sk, tracked_queries]
              - Effect: Allow
                Action: dynamodb:BatchWriteItem
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["*#audit"]
              # IAM cannot narrow either of these to a prefix.
              - Sid: SeeVersioningAndUploads
                Effect: Allow
                Action: [s3:GetBucketVersioning, s3:ListBucketMultipartUploads]
                Resource: *buckets
              - !If
                - HasBucket
                - Sid: ListTheRoot
                  Effect: Allow
                  Action: [s3:ListBucket, s3:ListBucketVersions]
                  Resource: *bucket
                  Condition: !If
                    - RootIsTheTop
                    - !Ref AWS::NoValue
                    - StringLike:
                        s3:prefix: !Join ["", [*root, "*"]]
                - !Ref AWS::NoValue
              - !If
                - HasBucket
                - Sid: UseKeysUnderTheRoot
                  Effect: Allow
                  Action: &key-actions
                    - s3:ListMultipartUploadParts
                    - !If [Deletes, s3:DeleteObject, !Ref AWS::NoValue]
                    - !If [Deletes, s3:AbortMultipartUpload, !Ref AWS::NoValue]
                    - !If [DeletesVersions, s3:DeleteObjectVersion, !Ref AWS::NoValue]
                  # At the top of a bucket, only keys of the engine's shape.
                  Resource: !If
                    - RootIsTheTop
                    - !If
                      - IsTrino
                      - - !Join ["", [*bucket, "/??????.????????_??????_?????_?????.*-exchange-*/*"]]
                      - - !Join ["", [*bucket, /, &uuid "????????-????-????-????-????????????", /]]
                        - !Join ["", [*bucket, /, *uuid, /, *uuid, "-*"]]
                    - !Join ["", [*bucket, /, *root, "*"]]
                - !Ref AWS::NoValue
              - !If
                - HasRoots
                - Effect: Allow
                  Action: [sqs:SendMessage*, sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                  Resource: [!GetAtt PollQueue.Arn, !GetAtt SweepQueue.Arn]
                - !Ref AWS::NoValue
              - !If
                - HasBucketKey
                - Effect: Allow
                  Action: kms:Decrypt
                  Resource: !Ref BucketKmsKey
                  Condition:
                    StringEquals:
                      kms:ViaService: !Sub s3.${AWS::Region}.amazonaws.com
                - !Ref AWS::NoValue
              - !If
                - HasAnyTopic
                - Effect: Allow
                  Action: sns:Publish
                  Resource: &topics
                    - !If [HasTopic, !Ref AlarmTopic, !Ref AWS::NoValue]
                    - !If [HasEmail, !Ref EmailTopic, !Ref AWS::NoValue]
                - !Ref AWS::NoValue
              # AlarmTopic may have any key, so the topics are named and the key is not.
              - !If
                - HasAnyTopic
                - Effect: Allow
                  Action: [kms:GenerateDataKey*, kms:Decrypt]
                  Resource: "*"
                  Condition:
                    StringLike:
                      kms:ViaService: sns.*.amazonaws.com
                    StringEquals:
                      kms:EncryptionContext:aws:sns:topicArn: *topics
                - !Ref AWS::NoValue

  # The right to list is a bucket and a prefix, so each entry of ScratchRoots needs a statement. An entry is padded and
  # cut at its slashes: the first part is the bucket, and the next four, without empty ones, are the prefix. The @ marks
  # their start, and the bucket - stands for an entry that is not given.
  ScratchRootsPolicy:
    Type: AWS::IAM::Policy
    Condition: HasRoots
    Properties:
      PolicyName: scratch-roots
      Roles: [!Ref SweepRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: UseKeysUnderTheRoots
            Effect: Allow
            Action: *key-actions
            Resource: !Split [",", !Join ["", ["arn:*:s3:::", !Join ["*,arn:*:s3:::", !Split [",", !Ref ScratchRoots]], "*"]]]
          - Effect: Allow
            Action: s3:ListBucket*
            Resource: !Join ["", ["arn:*:s3:::", !Select [0, &entry0 !Split [/, !Join ["", [!Select [0, !Split [",", !Ref ScratchRoots]], ////]]]]]]
            Condition:
              StringLike:
                s3:prefix: !Select [1, !Split ["@/", !Join ["", [!Select [0, !Split [//, !Join [/,
                  ["@", !Select [1, *entry0], !Select [2, *entry0], !Select [3, *entry0], !Select [4, *entry0], /]]]], "/*"]]]]
          - Effect: Allow
            Action: s3:ListBucket*
            Resource: !Join ["", ["arn:*:s3:::", !Select [0, &entry1 !Split [/, !Join ["", [!Select [1, !Split [",", !Sub "${ScratchRoots},-"]], ////]]]]]]
            Condition:
              StringLike:
                s3:prefix: !Select [1, !Split ["@/", !Join ["", [!Select [0, !Split [//, !Join [/,
                  ["@", !Select [1, *entry1], !Select [2, *entry1], !Select [3, *entry1], !Select [4, *entry1], /]]]], "/*"]]]]
          - Effect: Allow
            Action: s3:ListBucket*
            Resource: !Join ["", ["arn:*:s3:::", !Select [0, &entry2 !Split [/, !Join ["", [!Select [2, !Split [",", !Sub "${ScratchRoots},-,-"]], ////]]]]]]
            Condition:
              StringLike:
                s3:prefix: !Select [1, !Split ["@/", !Join ["", [!Select [0, !Split [//, !Join [/,
                  ["@", !Select [1, *entry2], !Select [2, *entry2], !Select [3, *entry2], !Select [4, *entry2], /]]]], "/*"]]]]
          - Effect: Allow
            Action: s3:ListBucket*
            Resource: !Join ["", ["arn:*:s3:::", !Select [0, &entry3 !Split [/, !Join ["", [!Select [3, !Split [",", !Sub "${ScratchRoots},-,-,-"]], ////]]]]]]
            Condition:
              StringLike:
                s3:prefix: !Select [1, !Split ["@/", !Join ["", [!Select [0, !Split [//, !Join [/,
                  ["@", !Select [1, *entry3], !Select [2, *entry3], !Select [3, *entry3], !Select [4, *entry3], /]]]], "/*"]]]]
          - Effect: Allow
            Action: s3:ListBucket*
            Resource: !Join ["", ["arn:*:s3:::", !Select [0, &entry4 !Split [/, !Join ["", [!Select [4, !Split [",", !Sub "${ScratchRoots},-,-,-,-"]], ////]]]]]]
            Condition:
              StringLike:
                s3:prefix: !Select [1, !Split ["@/", !Join ["", [!Select [0, !Split [//, !Join [/,
                  ["@", !Select [1, *entry4], !Select [2, *entry4], !Select [3, *entry4], !Select [4, *entry4], /]]]], "/*"]]]]
          - Effect: Allow
            Action: s3:ListBucket*
            Resource: !Join ["", ["arn:*:s3:::", !Select [0, &entry5 !Split [/, !Join ["", [!Select [5, !Split [",", !Sub "${ScratchRoots},-,-,-,-,-"]], ////]]]]]]
            Condition:
              StringLike:
                s3:prefix: !Select [1, !Split ["@/", !Join ["", [!Select [0, !Split [//, !Join [/,
                  ["@", !Select [1, *entry5], !Select [2, *entry5], !Select [3, *entry5], !Select [4, *entry5], /]]]], "/*"]]]]

  NetworkPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: PollerInVpc
    Properties:
      Description: Lets Lambda, but not a function's code, attach scratch-reaper to a VPC
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSubnets
              - ec2:AssignPrivateIpAddresses
              - ec2:UnassignPrivateIpAddresses
            Resource: "*"
          - Effect: Deny
            Action: ec2:*
            Resource: "*"
            Condition:
              ArnLike:
                lambda:SourceFunctionArn: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:*

  # The sweeper publishes its findings itself. The alarms are for what it cannot say. docs/operate.md says what to do.
  EmailTopic:
    Type: AWS::SNS::Topic
    Condition: HasEmail
    Properties:
      KmsMasterKeyId: *key
      Subscription:
        - { Protocol: email, Endpoint: !Ref AlarmEmail }

  NoSweepAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-no-sweep
      AlarmDescription: !Sub >-
        No sweep has finished for 15 minutes.
        Run: scratch-reaper doctor --table ${Table}
      Namespace: ScratchReaper
      MetricName: Sweeps
      Dimensions: &this-stack
        - { Name: Stack, Value: !Ref AWS::StackName }
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: *topics

  # For chat integrations, which take only alarms, and for a sweeper that cannot reach SNS. Its metric is sent only in the
  # minute in which a finding opens, so the alarm is soon ready for the next.
  NeedsAttentionAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-needs-attention
      AlarmDescription: !Sub >-
        The stack has a new finding.
        Run: scratch-reaper doctor --table ${Table}
      Namespace: ScratchReaper
      MetricName: NewFindings
      Dimensions: *this-stack
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: *topics

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasEvents
    Properties:
      AlarmName: !Sub ${AWS::StackName}-dead-letters
      AlarmDescription: !Sub Events could not be recorded. Read the log group ${IngestLogs}.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions:
        - { Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName }
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: *topics

  UndeliveredEventsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: UsesEventBridge
    Properties:
      AlarmName: !Sub ${AWS::StackName}-undelivered-events
      AlarmDescription: EventBridge could not send events to the queue. Check the queue's policy, and that of KmsKey.
      Namespace: AWS/Events
      MetricName: FailedInvocations
      Dimensions:
        - { Name: RuleName, Value: !Ref ObjectCreatedRule }
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: *topics

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasMetrics
    Properties:
      # Dashboards are global, and stack names are not.
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      # "." repeats the value above it.
      DashboardBody: !Sub
        - >-
          {"widgets":[{"type":"alarm","width":24,"height":3,"properties":{"title":"Alarms (mode: ${Mode})","alarms":[
          "${NoSweepAlarm.Arn}","${NeedsAttentionAlarm.Arn}"${OfQueue}${OfRule}]}},
          {"type":"metric","width":8,"height":6,"properties":{"title":"Bytes freed","region":"${AWS::Region}",
          "stat":"Sum","period":3600,"metrics":[["ScratchReaper","FreedBytes","Stack","${AWS::StackName}"],
          [".","WouldFreeBytes",".","."]]}},
          {"type":"metric","width":8,"height":6,"properties":{"title":"Prefixes","region":"${AWS::Region}",
          "stat":"Sum","period":60,"metrics":[["ScratchReaper","TrackedPrefixes","Stack","${AWS::StackName}"],
          [".","Backlog",".","."],[".","DeletedPrefixes",".","."],[".","FailedDeletes",".","."]]}},
          {"type":"metric","width":8,"height":6,"properties":{"title":"Evidence","region":"${AWS::Region}",
          "stat":"Average","period":300,"metrics":[["ScratchReaper","CensusComplete","Stack","${AWS::StackName}"],
          [".","BlindWhileWriting",".","."],[".","CoordinatorFailures",".","."],[".","SilentHosts",".","."]]}},
          {"type":"metric","width":8,"height":6,"properties":{"title":"Reasons to hold back","region":"${AWS::Region}",
          "stat":"Maximum","period":300,"metrics":[["ScratchReaper","Paused","Stack","${AWS::StackName}"],
          [".","ContradictedVerdicts",".",".",{"stat":"Sum"}],[".","UnknownActiveWriters",".","."],
          [".","UnreadableItems",".","."]]}},
          {"type":"metric","width":8,"height":6,"properties":{"title":"Events","region":"${AWS::Region}",
          "stat":"Sum","period":300,"metrics":[["ScratchReaper","PrefixesTouched","Stack","${AWS::StackName}"],
          [".","EventsIgnored",".","."],[".","UnreadableMessages",".","."],
          ["AWS/SQS","ApproximateNumberOfMessagesVisible","QueueName","${DeadLetterQueue.QueueName}",{"stat":"Maximum"}]]}},
          {"type":"metric","width":8,"height":6,"properties":{"title":"Runs","region":"${AWS::Region}",
          "stat":"Sum","period":300,"metrics":[["ScratchReaper","Sweeps","Stack","${AWS::StackName}"],
          [".","Polls",".","."],["AWS/Lambda","Errors","FunctionName","${SweepFunction}"],
          [".",".",".","${PollFunction}"],[".",".",".","${IngestFunction}"]]}}]}
        - OfQueue: !If [HasEvents, !Sub ',"${DeadLettersAlarm.Arn}"', ""]
          OfRule: !If [UsesEventBridge, !Sub ',"${UndeliveredEventsAlarm.Arn}"', ""]

Outputs:
  TableName:
    Description: What scratch-reaper commands take as --table
    Value: !Ref Table
  Root:
    Condition: HasBucket
    Description: The root of the site default
    ## It is an `s3://` URL. Only a stack with `ScratchBucket` has it.
    Value: !Join ["", ["s3://", !Ref ScratchBucket, /, *root]]
  IngestFunction:
    Description: The name of the function that records events
    Value: !Ref IngestFunction
  PollFunction:
    Description: The name of the function that asks the coordinators
    ## Invoked with `{}`, it polls the site `default` once.
    Value: !Ref PollFunction
  SweepFunction:
    Description: The name of the function that decides and deletes
    ## Invoked with `{}`, it sweeps the site `default` once, and hands the other sites to their queues.
    Value: !Ref SweepFunction
  QueueArn:
    Description: Where a bucket notification or an SNS subscription sends its events
    Value: !GetAtt Queue.Arn
  DeadLetterQueueUrl:
    Description: Where events that could not be recorded end
    Value: !Ref DeadLetterQueue
  HeartbeatPolicyArn:
    Description: The policy for whatever pushes heartbeats
    Value: !Ref HeartbeatPolicy
  SiteHeartbeatPolicyArn:
    Condition: HasRoots
    Description: The same for a site, by the role's tag
    ## The tag is `scratch-reaper-site`. Only a stack with `ScratchRoots` has it.
    Value: !Ref SiteHeartbeatPolicy
  DashboardName:
    Condition: HasMetrics
    Description: The CloudWatch dashboard
    ## Only a stack with `Metrics=true` has it.
    Value: !Ref Dashboard
