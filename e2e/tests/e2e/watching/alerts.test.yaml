# For `promtool test rules`. In each test the index `bad` has the trouble, and others come close to having it.
# Series have a sample a minute. The tests query ALERTS, since `alert_rule_test` would repeat every annotation.
rule_files: [../../../../charts/codeindex/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: CodeIndexOperatorDown
    interval: 1m
    input_series:
      - {series: 'codeindex_build_info{component="operator"}', values: 1x20 stale}
      - {series: 'codeindex_build_info{component="server"}', values: 1x60}
    promql_expr_test:
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexOperatorDown", alertstate="firing"})'
        eval_time: 25m
        exp_samples: []
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexOperatorDown", alertstate="firing"})'
        eval_time: 35m
        exp_samples: [{labels: '{}', value: 1}]

  - name: CodeIndexReconcilesFailing
    interval: 1m
    input_series:
      - {series: 'codeindex_reconciles_total{result="ok"}', values: 0+9x90}
      - {series: 'codeindex_reconciles_total{result="error"}', values: 0x5 1x30 2+3x50}
    promql_expr_test:
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexReconcilesFailing", alertstate="firing"})'
        eval_time: 25m
        exp_samples: []
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexReconcilesFailing", alertstate="firing"})'
        eval_time: 60m
        exp_samples: [{labels: '{}', value: 1}]

  - name: CodeIndexNotReady
    interval: 1m
    input_series:
      - {series: 'codeindex_condition{index="bad", type="Ready", reason="ServerStarting"}', values: 0x8 stale}
      - {series: 'codeindex_condition{index="bad", type="Ready", reason="PodStuck"}', values: _x9 0x20}
      - {series: 'codeindex_condition{index="good", type="Ready", reason="Indexing"}', values: 0x30}
      - {series: 'codeindex_condition{index="good", type="Synced", reason="SyncFailed"}', values: 0x30}
    promql_expr_test:
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexNotReady", alertstate="firing"})'
        eval_time: 14m
        exp_samples: []
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexNotReady", alertstate="firing"})'
        eval_time: 16m
        exp_samples: [{labels: '{index="bad"}', value: 1}]

  - name: CodeIndexSearchDown
    interval: 1m
    input_series:
      - {series: 'codeindex_condition{index="bad", type="Ready"}', values: 1x30}
      - {series: 'codeindex_condition{index="unscraped", type="Ready"}', values: 1x30}
      - {series: 'codeindex_condition{index="good", type="Ready"}', values: 1x30}
      - {series: 'codeindex_searchable{index="bad"}', values: 0x30}
      - {series: 'codeindex_searchable{index="good", pod="old"}', values: 1x30}
      - {series: 'codeindex_searchable{index="good", pod="new"}', values: 0x30}
      - {series: 'codeindex_partitions{index="bad"}', values: 1x30}
      - {series: 'codeindex_partitions{index="good", pod="old"}', values: 1x30}
    promql_expr_test:
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexSearchDown", alertstate="firing"})'
        eval_time: 9m
        exp_samples: []
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexSearchDown", alertstate="firing"})'
        eval_time: 11m
        exp_samples: [{labels: '{index="bad"}', value: 1}, {labels: '{index="unscraped"}', value: 1}]

  - name: CodeIndexSearchDown, for one partition of two
    interval: 1m
    input_series:
      - {series: 'codeindex_condition{index="bad", type="Ready"}', values: 1x30}
      - {series: 'codeindex_condition{index="good", type="Ready"}', values: 1x30}
      - {series: 'codeindex_searchable{index="bad", partition="0", replica="0"}', values: 1x30}
      - {series: 'codeindex_partitions{index="bad", partition="0", replica="0"}', values: 2x30}
      - {series: 'codeindex_searchable{index="bad", partition="0", replica="1"}', values: 1x30}
      - {series: 'codeindex_partitions{index="bad", partition="0", replica="1"}', values: 2x30}
      - {series: 'codeindex_searchable{index="bad", partition="2", replica="0"}', values: 1x30}
      - {series: 'codeindex_searchable{index="good", partition="0", replica="0"}', values: 1x30}
      - {series: 'codeindex_partitions{index="good", partition="0", replica="0"}', values: 2x30}
      - {series: 'codeindex_searchable{index="good", partition="1", replica="1"}', values: 1x30}
      - {series: 'codeindex_partitions{index="good", partition="1", replica="1"}', values: 2x30}
    promql_expr_test:
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexSearchDown", alertstate="firing"})'
        eval_time: 9m
        exp_samples: []
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexSearchDown", alertstate="firing"})'
        eval_time: 11m
        exp_samples: [{labels: '{index="bad"}', value: 1}]

  - name: CodeIndexCellDown
    interval: 1m
    input_series:
      - {series: 'codeindex_condition{index="bad", type="Scaled", reason="CellDown"}', values: 0x30}
      - {series: 'codeindex_condition{index="moving", type="Scaled", reason="Moving"}', values: 0x30}
      - {series: 'codeindex_condition{index="good", type="Scaled", reason="AllCellsServe"}', values: 1x30}
    promql_expr_test:
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexCellDown", alertstate="firing"})'
        eval_time: 14m
        exp_samples: []
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexCellDown", alertstate="firing"})'
        eval_time: 16m
        exp_samples: [{labels: '{index="bad"}', value: 1}]

  - name: CodeIndexScalingStalled
    interval: 1m
    input_series:
      - {series: 'codeindex_condition{index="bad", type="Scaled", reason="Moving"}', values: 0x370}
      - {series: 'codeindex_condition{index="good", type="Scaled", reason="AllCellsServe"}', values: 1x370}
    promql_expr_test:
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexScalingStalled", alertstate="firing"})'
        eval_time: 355m
        exp_samples: []
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexScalingStalled", alertstate="firing"})'
        eval_time: 365m
        exp_samples: [{labels: '{index="bad"}', value: 1}]

  - name: CodeIndexSyncOverdue
    interval: 1m
    input_series:
      - {series: 'codeindex_last_complete_sync_timestamp_seconds{index="bad"}', values: 0x90}
      - {series: 'codeindex_last_complete_sync_timestamp_seconds{index="bad", partition="1"}', values: 0+60x90}
      - {series: 'codeindex_last_complete_sync_timestamp_seconds{index="daily"}', values: 0x90}
      - {series: 'codeindex_last_complete_sync_timestamp_seconds{index="suspended"}', values: 0x90}
      - {series: 'codeindex_sync_interval_seconds{index="bad"}', values: 300x90}
      - {series: 'codeindex_sync_interval_seconds{index="daily"}', values: 86400x90}
      - {series: 'codeindex_sync_interval_seconds{index="suspended"}', values: 300x90}
      - {series: 'codeindex_sync_suspended{index="bad"}', values: 0x90}
      - {series: 'codeindex_sync_suspended{index="suspended"}', values: 1x90}
    promql_expr_test:
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexSyncOverdue", alertstate="firing"})'
        eval_time: 69m
        exp_samples: []
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexSyncOverdue", alertstate="firing"})'
        eval_time: 80m
        exp_samples: [{labels: '{index="bad"}', value: 1}]

  - name: CodeIndexSourceFailing
    interval: 1m
    input_series:
      - {series: 'codeindex_source_failing{index="bad", source="git"}', values: 1x40}
      - {series: 'codeindex_source_failing{index="good", source="git"}', values: 1x20 0x20}
    promql_expr_test:
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexSourceFailing", alertstate="firing"})'
        eval_time: 20m
        exp_samples: []
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexSourceFailing", alertstate="firing"})'
        eval_time: 31m
        exp_samples: [{labels: '{index="bad"}', value: 1}]

  - name: CodeIndexRepositoriesFailing
    interval: 1m
    input_series:
      - {series: 'codeindex_repositories{index="bad", state="stale"}', values: 2x70}
      - {series: 'codeindex_repositories{index="good", state="failed"}', values: 0x70}
      - {series: 'codeindex_repositories{index="good", state="hidden"}', values: 5x70}
    promql_expr_test:
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexRepositoriesFailing", alertstate="firing"})'
        eval_time: 50m
        exp_samples: []
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexRepositoriesFailing", alertstate="firing"})'
        eval_time: 61m
        exp_samples: [{labels: '{index="bad"}', value: 1}]

  - name: CodeIndexJobsCrashing
    interval: 1m
    input_series:
      - {series: 'codeindex_sync_jobs_total{index="bad", end="Crashed"}', values: 0x60 1 2 3x9}
      - {series: 'codeindex_sync_jobs_total{index="good", end="Crashed"}', values: 0x60 1 2x9}
      - {series: 'codeindex_sync_jobs_total{index="good", end="Clean"}', values: 0+1x70}
    promql_expr_test:
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexJobsCrashing", alertstate="firing"})'
        eval_time: 60m
        exp_samples: []
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexJobsCrashing", alertstate="firing"})'
        eval_time: 66m
        exp_samples: [{labels: '{index="bad"}', value: 1}]

  - name: CodeIndexPushesSlow
    interval: 1m
    input_series:
      - {series: 'codeindex_push_to_searchable_seconds_bucket{index="bad", le="60"}', values: 0+1x60}
      - {series: 'codeindex_push_to_searchable_seconds_bucket{index="bad", le="300"}', values: 0+5x60}
      - {series: 'codeindex_push_to_searchable_seconds_bucket{index="bad", le="+Inf"}', values: 0+5x60}
      - {series: 'codeindex_push_to_searchable_seconds_bucket{index="good", le="60"}', values: 0x60}
      - {series: 'codeindex_push_to_searchable_seconds_bucket{index="good", le="300"}', values: 0 1x60}
      - {series: 'codeindex_push_to_searchable_seconds_bucket{index="good", le="+Inf"}', values: 0 1x60}
    promql_expr_test:
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexPushesSlow", alertstate="firing"})'
        eval_time: 40m
        exp_samples: []
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexPushesSlow", alertstate="firing"})'
        eval_time: 50m
        exp_samples: [{labels: '{index="bad"}', value: 1}]

  - name: CodeIndexHostThrottled
    interval: 1m
    input_series:
      - {series: 'codeindex_host_throttled_seconds_total{index="bad", source="git"}', values: 0+20x100}
      - {series: 'codeindex_host_throttled_seconds_total{index="good", source="git", pod="old"}', values: 0+4x100}
      - {series: 'codeindex_host_throttled_seconds_total{index="good", source="git", pod="new"}', values: 0+4x100}
    promql_expr_test:
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexHostThrottled", alertstate="firing"})'
        eval_time: 30m
        exp_samples: []
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexHostThrottled", alertstate="firing"})'
        eval_time: 95m
        exp_samples: [{labels: '{index="bad"}', value: 1}]

  - name: CodeIndexCallsSlow
    interval: 1m
    input_series:
      - {series: 'codeindex_tool_call_duration_seconds_bucket{index="bad", tool="search_code", le="1"}', values: 0+5x30}
      - {series: 'codeindex_tool_call_duration_seconds_bucket{index="bad", tool="search_code", le="5"}', values: 0+10x30}
      - {series: 'codeindex_tool_call_duration_seconds_bucket{index="bad", tool="search_code", le="+Inf"}', values: 0+10x30}
      - {series: 'codeindex_tool_call_duration_seconds_bucket{index="good", tool="refresh_repo", le="1"}', values: 0+5x30}
      - {series: 'codeindex_tool_call_duration_seconds_bucket{index="good", tool="refresh_repo", le="5"}', values: 0+10x30}
      - {series: 'codeindex_tool_call_duration_seconds_bucket{index="good", tool="refresh_repo", le="+Inf"}', values: 0+10x30}
    promql_expr_test:
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexCallsSlow", alertstate="firing"})'
        eval_time: 10m
        exp_samples: []
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexCallsSlow", alertstate="firing"})'
        eval_time: 20m
        exp_samples: [{labels: '{index="bad"}', value: 1}]

  - name: CodeIndexSignInUnavailable
    interval: 1m
    input_series:
      - {series: 'codeindex_denials_total{index="bad", reason="keys_unavailable"}', values: 0+1x30}
      - {series: 'codeindex_denials_total{index="good", reason="keys_unavailable"}', values: 0 1x30}
      - {series: 'codeindex_denials_total{index="good", reason="bad_token"}', values: 0+9x30}
    promql_expr_test:
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexSignInUnavailable", alertstate="firing"})'
        eval_time: 5m
        exp_samples: []
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexSignInUnavailable", alertstate="firing"})'
        eval_time: 15m
        exp_samples: [{labels: '{index="bad"}', value: 1}]

  - name: CodeIndexStorageLow
    interval: 1m
    input_series:
      - {series: 'codeindex_condition{index="bad", type="StorageLow"}', values: 1x30}
      - {series: 'codeindex_condition{index="good", type="StorageLow"}', values: 1x3 stale}
      - {series: 'codeindex_condition{index="good", type="Ready"}', values: 1x30}
    promql_expr_test:
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexStorageLow", alertstate="firing"})'
        eval_time: 4m
        exp_samples: []
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexStorageLow", alertstate="firing"})'
        eval_time: 6m
        exp_samples: [{labels: '{index="bad"}', value: 1}]

  - name: CodeIndexVolumeFilling
    interval: 1m
    input_series:
      - {series: 'codeindex_volume_capacity_bytes{index="bad"}', values: 100x30}
      - {series: 'codeindex_volume_capacity_bytes{index="good"}', values: 100x30}
      - {series: 'codeindex_volume_available_bytes{index="bad"}', values: 14x30}
      - {series: 'codeindex_volume_available_bytes{index="good"}', values: 16x30}
    promql_expr_test:
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexVolumeFilling", alertstate="firing"})'
        eval_time: 10m
        exp_samples: []
      - expr: 'count by (index) (ALERTS{alertname="CodeIndexVolumeFilling", alertstate="firing"})'
        eval_time: 16m
        exp_samples: [{labels: '{index="bad"}', value: 1}]
