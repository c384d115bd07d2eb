apiVersion: v2
name: scratch-reaper
description: Frees the scratch that crashed query engines leave in S3, and never what a running query needs
type: application
version: 0.2.0
appVersion: "0.2.0"
keywords: [impala, trino, starrocks, s3, spill]
