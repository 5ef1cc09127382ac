groups:
  - name: click-fraud-detector
    rules:
      - record: consumer_group:detector_records:rate5m
        expr: sum by (consumer_group) (rate(detector_clicks_total[5m]))

      - record: consumer_group:detector_judged_clicks:rate5m
        expr: sum by (consumer_group) (rate(detector_clicks_total{verdict=~"valid|invalid|suspicious"}[5m]))

      # Repeats and double clicks are not fraud.
      - record: consumer_group:detector_fraud_clicks:rate5m
        expr: |
          sum by (consumer_group) (rate(detector_clicks_total{verdict=~"invalid|suspicious"}[5m]))
          - sum by (consumer_group) (rate(detector_unbillable_clicks_total[5m]))

      # Against the group's own past, since the usual share differs widely between networks.
      # With no past yet, the usual share counts as zero.
      - alert: DetectorFlagRateSpike
        expr: |
          consumer_group:detector_fraud_clicks:rate5m / consumer_group:detector_judged_clicks:rate5m
          > 0.03 + 2 * (
            sum_over_time(consumer_group:detector_fraud_clicks:rate5m[6h] offset 30m)
            / (sum_over_time(consumer_group:detector_judged_clicks:rate5m[6h] offset 30m) > 0)
            or 0 * consumer_group:detector_judged_clicks:rate5m
          )
          and consumer_group:detector_fraud_clicks:rate5m * 300 > 50
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.consumer_group }} flags {{ $value | humanizePercentage }} of clicks as fraud, far more than usual."
          runbook: docs/monitoring.md#detectorflagratespike

      # In time, not records, so that one rule suits any rate of clicks.
      # Here and below, gauges are held for 5 minutes: each recovery drops them, which would reset `for`.
      - alert: DetectorLagging
        expr: |
          sum by (consumer_group) (max by (consumer_group, partition) (last_over_time(detector_lag_records[5m])))
          > 120 * consumer_group:detector_records:rate5m + 100
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.consumer_group }} is {{ $value | humanize }} records behind: more than two minutes' work."
          runbook: docs/monitoring.md#detectorlagging

      # A rolling update costs each worker up to three.
      - alert: DetectorRecoveringRepeatedly
        expr: max by (consumer_group) (increase(detector_recoveries_total[30m])) > 3.5
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.consumer_group }} keeps dropping its state and recovering."
          runbook: docs/monitoring.md#detectorrecoveringrepeatedly

      - alert: DetectorThrottled
        expr: max by (consumer_group) (rate(detector_throttled_seconds_total[5m])) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "A quota holds back {{ $labels.consumer_group }} {{ $value | humanizePercentage }} of the time."
          runbook: docs/monitoring.md#detectorthrottled

      - alert: DetectorWrongClock
        expr: |
          sum by (consumer_group) (rate(detector_misdated_clicks_total[15m]))
          / sum by (consumer_group) (rate(detector_clicks_total[15m]))
          > 0.01
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the clicks of {{ $labels.consumer_group }} come from a wrong clock."
          runbook: docs/monitoring.md#detectorwrongclock

      - alert: DetectorShortRepeatHorizon
        expr: |
          min by (consumer_group) (
            last_over_time(detector_repeat_horizon_seconds[5m]) < 3600
            and increase(detector_forgotten_click_ids_total[15m]) > 0
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.consumer_group }} remembers click ids for only {{ $value | humanizeDuration }}."
          runbook: docs/monitoring.md#detectorshortrepeathorizon

      # A quiet stream rightly keeps its model until enough new clicks have come.
      - alert: DetectorModelStale
        expr: |
          max by (consumer_group) (
            last_over_time(detector_model_age_seconds[5m]) > 4 * detector_retrain_interval_seconds
          )
          and on (consumer_group) (
            consumer_group:detector_judged_clicks:rate5m > 3 or increase(detector_refused_models_total[6h]) > 0
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.consumer_group }} has accepted no new model for {{ $value | humanizeDuration }} of event time."
          runbook: docs/monitoring.md#detectormodelstale

      - alert: DetectorRejectingRecords
        expr: |
          sum by (consumer_group) (rate(detector_clicks_total{verdict="rejected"}[5m]))
          / sum by (consumer_group) (rate(detector_clicks_total{verdict!="skipped"}[5m]))
          > 0.01
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.consumer_group }} cannot read {{ $value | humanizePercentage }} of its records."
          runbook: docs/monitoring.md#detectorrejectingrecords

      - alert: DetectorNoInput
        expr: |
          consumer_group:detector_judged_clicks:rate5m == 0
          and on (consumer_group) max_over_time(detector_active[5m]) == 1
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.consumer_group }} is running, but has judged no click for 15 minutes."
          runbook: docs/monitoring.md#detectornoinput

      # The first arm remembers a group whose workers have all vanished while another group runs on.
      # The second is for one that is active only for moments between recoveries.
      - alert: DetectorNoActiveWorker
        expr: |
          (
            group by (consumer_group) (last_over_time(detector_active[6h]))
            unless on (consumer_group) detector_active == 1
          )
          or (
            sum by (consumer_group) (avg_over_time(detector_active[10m])) < 0.5
            and max by (consumer_group) (increase(detector_recoveries_total[10m])) > 1.5
          )
          or absent_over_time(detector_active[6h])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'No worker of {{ or $labels.consumer_group "any group" }} is judging clicks.'
          runbook: docs/monitoring.md#detectornoactiveworker

      # A gap is often found at start, before the first scrape, where increase() cannot see it.
      - alert: DetectorInputGap
        expr: |
          sum by (consumer_group) (
            increase(detector_input_gaps_total[1h]) > 0
            or detector_input_gaps_total > 0 and on (job, instance) time() - process_start_time_seconds < 3600
          )
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.consumer_group }} found its place in the input lost: some clicks may never be judged."
          runbook: docs/monitoring.md#detectorinputgap

      - alert: DetectorSnapshotsFailing
        expr: |
          sum by (consumer_group, instance) (increase(detector_snapshot_failures_total[30m])) > 0
          unless sum by (consumer_group, instance) (increase(detector_snapshots_total[30m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot write snapshots, so its next restart will be slow."
          runbook: docs/monitoring.md#detectorsnapshotsfailing

      - alert: DetectorArchivePaused
        expr: max by (consumer_group) (detector_archive_failing{part="clicks"}) == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.consumer_group }} cannot write to its archive, and has stopped judging clicks."
          runbook: docs/monitoring.md#detectorarchivepaused

      - alert: DetectorArchiveFailing
        expr: max by (consumer_group, part) (max_over_time(detector_archive_failing{part!="clicks"}[2m])) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The archive of {{ $labels.consumer_group }} is behind with its {{ $labels.part }}."
          runbook: docs/monitoring.md#detectorarchivefailing

      - alert: DetectorRejectingConversions
        expr: |
          sum by (consumer_group) (increase(detector_rejected_conversions_total[1h]))
          > 10 + 0.01 * sum by (consumer_group) (increase(detector_archived_total{table="conversions"}[1h]))
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.consumer_group }} cannot read some of its conversions."
          runbook: docs/monitoring.md#detectorrejectingconversions

      # For hourly reviews. The time is 0 until the first, so `for` must outlast the wait for that one.
      - alert: DetectorReviewsStopped
        expr: time() - max by (consumer_group) (last_over_time(detector_review_timestamp_seconds[1h])) > 3600
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: "No review of the archive of {{ $labels.consumer_group }} has finished for hours."
          runbook: docs/monitoring.md#detectorreviewsstopped

      - alert: DetectorListsRefused
        expr: sum by (consumer_group) (increase(detector_list_reload_failures_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.consumer_group }} refused an edit of its allow and deny lists, and keeps the old ones."
          runbook: docs/monitoring.md#detectorlistsrefused
