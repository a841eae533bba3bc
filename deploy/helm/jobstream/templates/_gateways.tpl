{{/* Takes a gateway and its key. These rules span several fields, where the schema's own errors would be hard to read. */}}
{{- define "jobstream.checkGateway" -}}
{{- $gateway := .gateway -}}
{{- $problem := "" -}}
{{- $runsWork := or $gateway.exec $gateway.url -}}
{{- if and $gateway.exec $gateway.url -}}
{{- $problem = "give exec or url, not both" -}}
{{- else if not (or $runsWork $gateway.image) -}}
{{- $problem = "give an image with your program, a command in exec, or a url" -}}
{{- else if and (or $runsWork (hasKey $gateway "autoscaling")) (not $gateway.jobTypes) -}}
{{- $problem = "exec, url and autoscaling need jobTypes" -}}
{{- else if and $runsWork (or $gateway.command $gateway.args) -}}
{{- $problem = "command and args are for a program of your own; with exec or url, put flags in workArgs" -}}
{{- else if and (not $runsWork) (or $gateway.capacity $gateway.workArgs) -}}
{{- $problem = "capacity and workArgs need exec or url; a program of your own sets its capacity itself" -}}
{{- else if and (not $runsWork) $gateway.jobTypes (not (hasKey $gateway "autoscaling")) -}}
{{- $problem = "jobTypes needs exec, url or autoscaling; a program of your own registers its types itself" -}}
{{- else if and (hasKey $gateway "autoscaling") (hasKey $gateway "replicas") -}}
{{- $problem = "give replicas or autoscaling, not both" -}}
{{- else if and $gateway.url (regexMatch "^[a-z]+://[^/?#]*@" ($gateway.url | default "")) -}}
{{- $problem = "the url holds a login, which anyone who can see the pod could read; mount a Secret, and use --header-file in workArgs" -}}
{{- else if gt (dig "autoscaling" "minReplicas" 1 $gateway | int) (dig "autoscaling" "maxReplicas" 1 $gateway | int) -}}
{{- $problem = "autoscaling.minReplicas is above maxReplicas" -}}
{{- end -}}
{{- with $problem }}{{ fail (printf "gateways.%s: %s" $.key .) }}{{ end -}}
{{- end -}}

{{/*
Takes the root and a list of job types. It counts their stored jobs that are due, less those that more gateways would
not help. deploy/kubernetes/example-scaling/scaled-object.yaml explains the same query part by part.
*/}}
{{- define "jobstream.backlogQuery" -}}
{{- $patterns := list -}}
{{- range .jobTypes }}{{ $patterns = append $patterns (regexQuoteMeta .) }}{{ end -}}
{{- $pods := printf "namespace=%q, pod=~\"%s-[0-9]+\"" .root.Release.Namespace (include "jobstream.name" .root) -}}
{{- $types := printf "%s, job_type=~%q" $pods (join "|" $patterns) -}}
{{- $due := printf "max by (job_type) (jobstream_postgres_jobs_due{%s})" $types -}}
{{- $active := printf "sum by (job_type) (jobstream_jobs_active{%s})" $types -}}
(
  round(sum(
    (
      {{ $due }}
      - clamp_min({{ $due }} - {{ $active }}, 0)
      * clamp_max(
        sum by (job_type) (max_over_time(jobstream_jobs_blocked{ {{- $types }}, reason="concurrency_limit"}[1m]))
        / (sum by (job_type) (jobstream_jobs_waiting{ {{- $types -}} }) > 0),
        1
      )
      or {{ $due }}
    )
    unless on (job_type) jobstream_job_type_paused{ {{- $types -}} } == 1
    unless on (job_type) max_over_time(jobstream_jobs_blocked{ {{- $types }}, reason="rate_limited"}[1m]) > 0
    or {{ $active }}
  ))
  or vector(0)
)
and on () jobstream_postgres_database_up{ {{- $pods -}} } == 1
{{- end -}}
