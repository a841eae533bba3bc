apiVersion: v2
name: jobstream
description: Durable jobs in your PostgreSQL, pushed to your workers
type: application
version: 0.1.0
appVersion: "0.1.0"
# Native sidecars are on by default from 1.29.
kubeVersion: ">=1.29.0-0"
keywords: [jobs, queue, postgresql]
