# docs/helm.md in jobstream's repository shows how to use these.

# The images jobstream, jobstream-postgres and jobstream-shell, which you build from deploy/Dockerfile.
image:
  # Where you pushed them, such as registry.example/team.
  registry: ""
  # Empty is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # The names of Secrets. Gateways use them too.
  pullSecrets: []

database:
  # An existing Secret that holds the database's URL. Empty is RELEASE-jobstream-database.
  secretName: ""
  secretKey: url
  # More variables for libpq, such as PGSSLMODE, written as a container's `env`.
  env: []
  # Files for /etc/database, such as a CA's certificate, written as a projected volume's `sources`.
  files: []

# Each pod makes or upgrades the schema before its activator starts.
migrate:
  enabled: true
  # The most pods that can share the work. It cannot change later. Empty is 16, or what an existing schema has.
  partitions: null
  # A Secret with another URL, for a role that may change the schema. Empty is the database's.
  secretName: ""
  secretKey: ""

# The pods that each hold an activator and its sidecar.
replicas: 2
# It takes labels, annotations, securityContext, serviceAccountName, priorityClassName, nodeSelector, tolerations,
# affinity and topologySpreadConstraints. Without the last, the pods prefer different nodes.
pod: {}

activator:
  # The memory request and limit are twice this and 64 MiB, unless `resources` has others.
  jobMemoryMiB: 128
  # Flags of `jobstream-postgres run` in camel case, such as `retention: 30d`.
  flags:
    logFormat: json
    # A new pod leaves the partitions to the others for longer than the 30 s for which cluster DNS may hide it.
    joinDelay: 35s
  resources:
    requests: {cpu: 250m}

sidecar:
  # The memory request and limit are twice this and 64 MiB, unless `resources` has others.
  jobMemoryMiB: 256
  # How long a stopping sidecar waits for running jobs that no other pod has taken over.
  drainTimeoutSeconds: 20
  # Flags of `jobstream serve` in camel case, such as `maxAttempts: 3`.
  flags:
    logFormat: json
    # Longer than the 30 s for which cluster DNS may hide a new pod from the gateways.
    reclaimWindow: 45s
  resources:
    requests: {cpu: 250m}

# One Deployment for each entry. No job runs until some gateway serves its type.
gateways: {}
#  thumbnails:            # your program, on one of jobstream's libraries
#    image: registry.example/thumbnails:1.4
#  checksums:             # a command for each job
#    jobTypes: [checksum]
#    exec: [sha256sum]
#  squares:               # a POST for each job
#    jobTypes: [square]
#    url: http://shop:8080/jobs
#    autoscaling: {maxReplicas: 20, jobsPerReplica: 12}

# Encrypts and authenticates the gateways' connections.
keys:
  enabled: false
  # An existing Secret with sidecar.key_secret and authorized_keys. Empty is RELEASE-jobstream-keys.
  sidecarSecretName: ""
  # An existing Secret with gateway.key_secret and sidecar.key. Empty is RELEASE-jobstream-gateway-keys.
  gatewaySecretName: ""

networkPolicy:
  enabled: true
  # Who may be a gateway besides the release's own, written as a NetworkPolicy's `from`.
  gatewaysFrom: []
  # Who may read metrics and the status page.
  metricsFrom:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring

podDisruptionBudget:
  enabled: true

# Needs the Prometheus Operator.
podMonitor:
  enabled: false
  # The labels by which your Prometheus selects PodMonitors.
  labels: {}
  interval: 15s

# For gateways with `autoscaling`, which needs KEDA.
keda:
  prometheusAddress: http://prometheus-operated.monitoring:9090
  # The name of a TriggerAuthentication, if Prometheus asks for a login, and its kind of login, such as bearer.
  authenticationName: ""
  authModes: ""
