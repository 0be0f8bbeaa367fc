# A Prometheus rule file, which the chart wraps in a PrometheusRule. During a rollout two pods report on one volume,
# and replicas hold the same repositories, so only the `max` of each partition is ever summed.
groups:
  - name: codeindex
    rules:
      - alert: CodeIndexOperatorDown
        expr: absent(codeindex_build_info{component="operator"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The codeindex operator is not being scraped. Without it no sync starts.
          runbook_url: docs/operations.md#codeindexoperatordown
      - alert: CodeIndexReconcilesFailing
        expr: sum(rate(codeindex_reconciles_total{result="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The codeindex operator's reconciles keep failing.
          runbook_url: docs/operations.md#codeindexreconcilesfailing
      - alert: CodeIndexNotReady
        expr: max by (namespace, index) (codeindex_condition{type="Ready", reason!~"Indexing|Suspended"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.index }} is not Ready, and waiting has not helped."
          runbook_url: docs/operations.md#codeindexnotready
      - alert: CodeIndexSearchDown
        expr: >-
          count by (namespace, index) (codeindex_condition{type="Ready"})
          unless on (namespace, index)
          count by (namespace, index)
          (max by (namespace, index, partition) (codeindex_searchable and codeindex_partitions) == 1)
          >= max by (namespace, index) (codeindex_partitions)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A partition of {{ $labels.namespace }}/{{ $labels.index }} has no pod that can search all its indexes."
          runbook_url: docs/operations.md#codeindexsearchdown
      - alert: CodeIndexCellDown
        expr: max by (namespace, index) (codeindex_condition{type="Scaled", reason!~"Moving|CatchingUp|ServerStarting"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A cell of {{ $labels.namespace }}/{{ $labels.index }} does not serve."
          runbook_url: docs/operations.md#codeindexcelldown
      - alert: CodeIndexScalingStalled
        expr: max by (namespace, index) (codeindex_condition{type="Scaled", reason!="CellDown"}) == 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.index }} has not reached the partitions and replicas of its spec."
          runbook_url: docs/operations.md#codeindexscalingstalled
      - alert: CodeIndexSyncOverdue
        expr: >-
          time() - min by (namespace, index)
          (max by (namespace, index, partition, replica) (codeindex_last_complete_sync_timestamp_seconds))
          > 2 * max by (namespace, index) (codeindex_sync_interval_seconds) + 3600
          unless on (namespace, index) codeindex_sync_suspended == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.index }} has had no complete sync for {{ $value | humanizeDuration }}."
          runbook_url: docs/operations.md#codeindexsyncoverdue
      - alert: CodeIndexSourceFailing
        expr: max by (namespace, index, source) (codeindex_source_failing) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The source {{ $labels.source }} of {{ $labels.namespace }}/{{ $labels.index }} cannot be synced."
          runbook_url: docs/operations.md#codeindexsourcefailing
      - alert: CodeIndexRepositoriesFailing
        expr: >-
          sum by (namespace, index)
          (max by (namespace, index, partition, state) (codeindex_repositories{state=~"failed|stale"})) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Repositories of {{ $labels.namespace }}/{{ $labels.index }} cannot be synced: {{ $value }}."
          runbook_url: docs/operations.md#codeindexrepositoriesfailing
      - alert: CodeIndexJobsCrashing
        expr: sum by (namespace, index) (increase(codeindex_sync_jobs_total{end="Crashed"}[1h])) > 2.5
        labels: {severity: warning}
        annotations:
          summary: "Sync Jobs of {{ $labels.namespace }}/{{ $labels.index }} keep crashing."
          runbook_url: docs/operations.md#codeindexjobscrashing
      - alert: CodeIndexPushesSlow
        expr: >-
          histogram_quantile(0.5, sum by (namespace, index, le) (rate(codeindex_push_to_searchable_seconds_bucket[30m])))
          > 60
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: "Most pushes to {{ $labels.namespace }}/{{ $labels.index }} take over a minute to become searchable."
          runbook_url: docs/operations.md#codeindexpushesslow
      - alert: CodeIndexHostThrottled
        expr: max by (namespace, index, source) (rate(codeindex_host_throttled_seconds_total[1h])) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The host of {{ $labels.source }} is holding back syncs of {{ $labels.namespace }}/{{ $labels.index }}."
          runbook_url: docs/operations.md#codeindexhostthrottled
      - alert: CodeIndexCallsSlow
        expr: >-
          histogram_quantile(0.9, sum by (namespace, index, le)
          (rate(codeindex_tool_call_duration_seconds_bucket{tool!="refresh_repo"}[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One call in ten to {{ $labels.namespace }}/{{ $labels.index }} takes over a second."
          runbook_url: docs/operations.md#codeindexcallsslow
      - alert: CodeIndexSignInUnavailable
        expr: sum by (namespace, index) (rate(codeindex_denials_total{reason="keys_unavailable"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.index }} refuses callers, since it cannot fetch an issuer's keys."
          runbook_url: docs/operations.md#codeindexsigninunavailable
      - alert: CodeIndexStorageLow
        expr: max by (namespace, index) (codeindex_condition{type="StorageLow"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A volume of {{ $labels.namespace }}/{{ $labels.index }} is nearly full, so pushes may not be indexed."
          runbook_url: docs/operations.md#codeindexstoragelow
      - alert: CodeIndexVolumeFilling
        expr: min by (namespace, index) (codeindex_volume_available_bytes / codeindex_volume_capacity_bytes) < 0.15
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A volume of {{ $labels.namespace }}/{{ $labels.index }} has {{ $value | humanizePercentage }} left."
          runbook_url: docs/operations.md#codeindexvolumefilling
