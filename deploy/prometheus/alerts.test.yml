# promtool test rules deploy/prometheus/alerts.test.yml
# Every series has a sample a minute. Each test pairs a group that must fire with others that must not.
rule_files:
  - alerts.yml

tests:
  - name: a spike is measured against the group's own past
    interval: 1m
    input_series:
      - {series: 'detector_clicks_total{consumer_group="attacked", verdict="valid"}', values: 0+6000x80}
      - {series: 'detector_clicks_total{consumer_group="attacked", verdict="suspicious"}', values: 0+6x60 1860+1500x19}
      - {series: 'detector_unbillable_clicks_total{consumer_group="attacked"}', values: 0x80}
      - {series: 'detector_clicks_total{consumer_group="always-high", verdict="valid"}', values: 0+6000x80}
      - {series: 'detector_clicks_total{consumer_group="always-high", verdict="suspicious"}', values: 0+1500x80}
      - {series: 'detector_unbillable_clicks_total{consumer_group="always-high"}', values: 0x80}
      - {series: 'detector_clicks_total{consumer_group="repeats", verdict="valid"}', values: 0+6000x80}
      - {series: 'detector_clicks_total{consumer_group="repeats", verdict="invalid"}', values: 0x60 1500+1500x19}
      - {series: 'detector_unbillable_clicks_total{consumer_group="repeats"}', values: 0x60 1500+1500x19}
      - {series: 'detector_clicks_total{consumer_group="trickle", verdict="valid"}', values: 0+6x80}
      - {series: 'detector_clicks_total{consumer_group="trickle", verdict="suspicious"}', values: 0x60 2+2x19}
      - {series: 'detector_unbillable_clicks_total{consumer_group="trickle"}', values: 0x80}
    alert_rule_test:
      - {alertname: DetectorFlagRateSpike, eval_time: 59m, exp_alerts: []}
      - alertname: DetectorFlagRateSpike
        eval_time: 75m
        exp_alerts:
          - exp_labels: {consumer_group: attacked, severity: warning}
            exp_annotations:
              summary: attacked flags 20% of clicks as fraud, far more than usual.
              runbook: docs/monitoring.md#detectorflagratespike

  - name: the same lag is long for a slow group and nothing for a fast one
    interval: 1m
    input_series:
      - {series: 'detector_lag_records{consumer_group="slow", partition="0"}', values: 20000x20}
      - {series: 'detector_lag_records{consumer_group="slow", partition="1"}', values: 30000x20}
      - {series: 'detector_clicks_total{consumer_group="slow", verdict="valid"}', values: 0+6000x20}
      - {series: 'detector_lag_records{consumer_group="fast", partition="0"}', values: 50000x20}
      - {series: 'detector_clicks_total{consumer_group="fast", verdict="valid"}', values: 0+6000000x20}
    alert_rule_test:
      - alertname: DetectorLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: {consumer_group: slow, severity: warning}
            exp_annotations:
              summary: "slow is 50k records behind: more than two minutes' work."
              runbook: docs/monitoring.md#detectorlagging

  - name: an old model is stale unless learning is frozen or clicks are few
    interval: 1m
    input_series:
      - {series: 'detector_model_age_seconds{consumer_group="stale"}', values: 0+60x90}
      - {series: 'detector_retrain_interval_seconds{consumer_group="stale"}', values: 900x90}
      - {series: 'detector_clicks_total{consumer_group="stale", verdict="valid"}', values: 0+6000x90}
      - {series: 'detector_model_age_seconds{consumer_group="fresh"}', values: 800x90}
      - {series: 'detector_retrain_interval_seconds{consumer_group="fresh"}', values: 900x90}
      - {series: 'detector_clicks_total{consumer_group="fresh", verdict="valid"}', values: 0+6000x90}
      - {series: 'detector_model_age_seconds{consumer_group="frozen"}', values: 0+60x90}
      - {series: 'detector_clicks_total{consumer_group="frozen", verdict="valid"}', values: 0+6000x90}
      - {series: 'detector_model_age_seconds{consumer_group="quiet"}', values: 0+60x90}
      - {series: 'detector_retrain_interval_seconds{consumer_group="quiet"}', values: 900x90}
      - {series: 'detector_clicks_total{consumer_group="quiet", verdict="valid"}', values: 0+6x90}
      - {series: 'detector_model_age_seconds{consumer_group="refusing"}', values: 0+60x90}
      - {series: 'detector_retrain_interval_seconds{consumer_group="refusing"}', values: 900x90}
      - {series: 'detector_refused_models_total{consumer_group="refusing"}', values: 0x40 1x49}
    alert_rule_test:
      - alertname: DetectorModelStale
        eval_time: 80m
        exp_alerts:
          - exp_labels: {consumer_group: stale, severity: warning}
            exp_annotations:
              summary: stale has accepted no new model for 1h 20m 0s of event time.
              runbook: docs/monitoring.md#detectormodelstale
          - exp_labels: {consumer_group: refusing, severity: warning}
            exp_annotations:
              summary: refusing has accepted no new model for 1h 20m 0s of event time.
              runbook: docs/monitoring.md#detectormodelstale

  - name: rejects count against clicks, however many other events are skipped
    interval: 1m
    input_series:
      - {series: 'detector_clicks_total{consumer_group="broken", verdict="valid"}', values: 0+900x20}
      - {series: 'detector_clicks_total{consumer_group="broken", verdict="rejected"}', values: 0+100x20}
      - {series: 'detector_clicks_total{consumer_group="broken", verdict="skipped"}', values: 0+100000x20}
      - {series: 'detector_clicks_total{consumer_group="sound", verdict="valid"}', values: 0+900x20}
      - {series: 'detector_clicks_total{consumer_group="sound", verdict="rejected"}', values: 0+1x20}
    alert_rule_test:
      - alertname: DetectorRejectingRecords
        eval_time: 15m
        exp_alerts:
          - exp_labels: {consumer_group: broken, severity: warning}
            exp_annotations:
              summary: broken cannot read 10% of its records.
              runbook: docs/monitoring.md#detectorrejectingrecords

  - name: an idle standby is not a lack of input
    interval: 1m
    input_series:
      - {series: 'detector_clicks_total{consumer_group="dry", verdict="valid"}', values: 0+100x5 500x25}
      - {series: 'detector_active{consumer_group="dry"}', values: 1x30}
      - {series: 'detector_clicks_total{consumer_group="busy", instance="a", verdict="valid"}', values: 0+100x30}
      - {series: 'detector_active{consumer_group="busy", instance="a"}', values: 1x30}
      - {series: 'detector_clicks_total{consumer_group="busy", instance="b", verdict="valid"}', values: 0x30}
      - {series: 'detector_active{consumer_group="busy", instance="b"}', values: 0x30}
    alert_rule_test:
      - {alertname: DetectorNoInput, eval_time: 18m, exp_alerts: []}
      - alertname: DetectorNoInput
        eval_time: 22m
        exp_alerts:
          - exp_labels: {consumer_group: dry, severity: critical}
            exp_annotations:
              summary: dry is running, but has judged no click for 15 minutes.
              runbook: docs/monitoring.md#detectornoinput

  - name: a takeover is no alert, but a group that waits or has vanished is
    interval: 1m
    input_series:
      - {series: 'detector_active{consumer_group="taken-over", instance="a"}', values: 1x10 stale}
      - {series: 'detector_active{consumer_group="taken-over", instance="b"}', values: 0x12 1x20}
      - {series: 'detector_active{consumer_group="waiting"}', values: 1x10 0x20}
      - {series: 'detector_active{consumer_group="vanished"}', values: 1x10 stale}
    alert_rule_test:
      - {alertname: DetectorNoActiveWorker, eval_time: 12m, exp_alerts: []}
      - alertname: DetectorNoActiveWorker
        eval_time: 20m
        exp_alerts:
          - exp_labels: {consumer_group: waiting, severity: critical}
            exp_annotations:
              summary: No worker of waiting is judging clicks.
              runbook: docs/monitoring.md#detectornoactiveworker
          - exp_labels: {consumer_group: vanished, severity: critical}
            exp_annotations:
              summary: No worker of vanished is judging clicks.
              runbook: docs/monitoring.md#detectornoactiveworker

  - name: no worker was ever scraped
    interval: 1m
    alert_rule_test:
      - alertname: DetectorNoActiveWorker
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No worker of any group is judging clicks.
              runbook: docs/monitoring.md#detectornoactiveworker

  - name: a gap fires for an hour, also one found before the first scrape
    interval: 1m
    input_series:
      - {series: 'detector_input_gaps_total{consumer_group="at-start", instance="a"}', values: 1x80}
      - {series: 'process_start_time_seconds{instance="a"}', values: 0x80}
      - {series: 'detector_input_gaps_total{consumer_group="later", instance="b"}', values: 0x70 1x10}
      - {series: 'process_start_time_seconds{instance="b"}', values: 0x80}
    alert_rule_test:
      - alertname: DetectorInputGap
        eval_time: 5m
        exp_alerts:
          - exp_labels: {consumer_group: at-start, severity: critical}
            exp_annotations:
              summary: "at-start found its place in the input lost: some clicks may never be judged."
              runbook: docs/monitoring.md#detectorinputgap
      - alertname: DetectorInputGap
        eval_time: 75m
        exp_alerts:
          - exp_labels: {consumer_group: later, severity: critical}
            exp_annotations:
              summary: "later found its place in the input lost: some clicks may never be judged."
              runbook: docs/monitoring.md#detectorinputgap

  - name: snapshots fail only when none succeeds
    interval: 1m
    input_series:
      - {series: 'detector_snapshot_failures_total{consumer_group="live", instance="full"}', values: 0+1x20}
      - {series: 'detector_snapshots_total{consumer_group="live", instance="full"}', values: 9x20}
      - {series: 'detector_snapshot_failures_total{consumer_group="live", instance="blip"}', values: 0x5 1x15}
      - {series: 'detector_snapshots_total{consumer_group="live", instance="blip"}', values: 0+1x20}
    alert_rule_test:
      - alertname: DetectorSnapshotsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {consumer_group: live, instance: full, severity: warning}
            exp_annotations:
              summary: full cannot write snapshots, so its next restart will be slow.
              runbook: docs/monitoring.md#detectorsnapshotsfailing

  - name: a refused edit of the lists
    interval: 1m
    input_series:
      - {series: 'detector_list_reload_failures_total{consumer_group="live"}', values: 0x5 1x15}
    alert_rule_test:
      - {alertname: DetectorListsRefused, eval_time: 4m, exp_alerts: []}
      - alertname: DetectorListsRefused
        eval_time: 8m
        exp_alerts:
          - exp_labels: {consumer_group: live, severity: warning}
            exp_annotations:
              summary: live refused an edit of its allow and deny lists, and keeps the old ones.
              runbook: docs/monitoring.md#detectorlistsrefused

  - name: a worker that recovers every third minute resets no alert
    interval: 1m
    input_series:
      - {series: 'detector_active{consumer_group="looping"}', values: 1 0 0 1 0 0 1 0 0 1 0 0 1 0 0 1 0 0 1 0 0 1 0 0 1 0 0 1 0 0}
      - series: 'detector_lag_records{consumer_group="looping", partition="0"}'
        values: 5000 stale _ 5000 stale _ 5000 stale _ 5000 stale _ 5000 stale _ 5000 stale _ 5000 stale _ 5000 stale _ 5000 stale _ 5000 stale _
      - series: 'detector_model_age_seconds{consumer_group="looping"}'
        values: 7200 stale _ 7200 stale _ 7200 stale _ 7200 stale _ 7200 stale _ 7200 stale _ 7200 stale _ 7200 stale _ 7200 stale _ 7200 stale _
      - {series: 'detector_retrain_interval_seconds{consumer_group="looping"}', values: 900x29}
      - {series: 'detector_refused_models_total{consumer_group="looping"}', values: 0 1x28}
      - {series: 'detector_clicks_total{consumer_group="looping", verdict="valid"}', values: 0x29}
      - {series: 'detector_recoveries_total{consumer_group="looping"}', values: 1+0.33x29}
      - {series: 'detector_recoveries_total{consumer_group="updated"}', values: 1x10 2 3x17}
    alert_rule_test:
      - alertname: DetectorLagging
        eval_time: 25m
        exp_alerts:
          - exp_labels: {consumer_group: looping, severity: warning}
            exp_annotations:
              summary: "looping is 5k records behind: more than two minutes' work."
              runbook: docs/monitoring.md#detectorlagging
      - alertname: DetectorModelStale
        eval_time: 25m
        exp_alerts:
          - exp_labels: {consumer_group: looping, severity: warning}
            exp_annotations:
              summary: "looping has accepted no new model for 2h 0m 0s of event time."
              runbook: docs/monitoring.md#detectormodelstale
      - alertname: DetectorNoInput
        eval_time: 25m
        exp_alerts:
          - exp_labels: {consumer_group: looping, severity: critical}
            exp_annotations:
              summary: "looping is running, but has judged no click for 15 minutes."
              runbook: docs/monitoring.md#detectornoinput
      - alertname: DetectorNoActiveWorker
        eval_time: 25m
        exp_alerts:
          - exp_labels: {consumer_group: looping, severity: critical}
            exp_annotations:
              summary: "No worker of looping is judging clicks."
              runbook: docs/monitoring.md#detectornoactiveworker
      - alertname: DetectorRecoveringRepeatedly
        eval_time: 25m
        exp_alerts:
          - exp_labels: {consumer_group: looping, severity: warning}
            exp_annotations:
              summary: "looping keeps dropping its state and recovering."
              runbook: docs/monitoring.md#detectorrecoveringrepeatedly

  - name: a quota that holds the output back most of the time
    interval: 1m
    input_series:
      - {series: 'detector_throttled_seconds_total{consumer_group="held"}', values: 0+45x25}
      - {series: 'detector_throttled_seconds_total{consumer_group="brushed"}', values: 0+3x25}
    alert_rule_test:
      - alertname: DetectorThrottled
        eval_time: 22m
        exp_alerts:
          - exp_labels: {consumer_group: held, severity: warning}
            exp_annotations:
              summary: "A quota holds back held 75% of the time."
              runbook: docs/monitoring.md#detectorthrottled

  - name: many misdated clicks
    interval: 1m
    input_series:
      - {series: 'detector_misdated_clicks_total{consumer_group="fast"}', values: 0+100x30}
      - {series: 'detector_clicks_total{consumer_group="fast", verdict="valid"}', values: 0+1000x30}
      - {series: 'detector_misdated_clicks_total{consumer_group="stray"}', values: 0+1x30}
      - {series: 'detector_clicks_total{consumer_group="stray", verdict="valid"}', values: 0+1000x30}
    alert_rule_test:
      - alertname: DetectorWrongClock
        eval_time: 25m
        exp_alerts:
          - exp_labels: {consumer_group: fast, severity: warning}
            exp_annotations:
              summary: "10% of the clicks of fast come from a wrong clock."
              runbook: docs/monitoring.md#detectorwrongclock

  - name: a short horizon matters only where ids are forgotten early
    interval: 1m
    input_series:
      - {series: 'detector_repeat_horizon_seconds{consumer_group="full"}', values: 600x30}
      - {series: 'detector_forgotten_click_ids_total{consumer_group="full"}', values: 0+1000x30}
      - {series: 'detector_repeat_horizon_seconds{consumer_group="by-choice"}', values: 600x30}
      - {series: 'detector_forgotten_click_ids_total{consumer_group="by-choice"}', values: 0x30}
    alert_rule_test:
      - alertname: DetectorShortRepeatHorizon
        eval_time: 25m
        exp_alerts:
          - exp_labels: {consumer_group: full, severity: warning}
            exp_annotations:
              summary: "full remembers click ids for only 10m 0s."
              runbook: docs/monitoring.md#detectorshortrepeathorizon

  - name: a pause is told at once, and a moment's trouble or a failing chore is not one
    interval: 1m
    input_series:
      - {series: 'detector_archive_failing{consumer_group="full", part="clicks", instance="a"}', values: 0x4 1x15}
      - {series: 'detector_archive_failing{consumer_group="full", part="clicks", instance="b"}', values: 0x20}
      - {series: 'detector_archive_failing{consumer_group="blip", part="clicks"}', values: 0x6 1 0x12}
      - {series: 'detector_archive_failing{consumer_group="blip", part="upkeep"}', values: 0x11 1x3 0x4}
      - {series: 'detector_archive_failing{consumer_group="unmapped", part="conversions"}', values: 1x20}
    alert_rule_test:
      - {alertname: DetectorArchivePaused, eval_time: 4m, exp_alerts: []}
      - alertname: DetectorArchivePaused
        eval_time: 7m
        exp_alerts:
          - exp_labels: {consumer_group: full, severity: critical}
            exp_annotations:
              summary: full cannot write to its archive, and has stopped judging clicks.
              runbook: docs/monitoring.md#detectorarchivepaused
      - alertname: DetectorArchiveFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {consumer_group: unmapped, part: conversions, severity: warning}
            exp_annotations:
              summary: The archive of unmapped is behind with its conversions.
              runbook: docs/monitoring.md#detectorarchivefailing

  - name: unreadable conversions are weighed against the readable
    interval: 1m
    input_series:
      - {series: 'detector_rejected_conversions_total{consumer_group="broken"}', values: 0+5x60}
      - {series: 'detector_archived_total{consumer_group="broken", table="conversions"}', values: 0+5x60}
      - {series: 'detector_archived_total{consumer_group="broken", table="clicks"}', values: 0+6000x60}
      - {series: 'detector_rejected_conversions_total{consumer_group="large"}', values: 0+5x60}
      - {series: 'detector_archived_total{consumer_group="large", table="conversions"}', values: 0+6000x60}
    alert_rule_test:
      - alertname: DetectorRejectingConversions
        eval_time: 60m
        exp_alerts:
          - exp_labels: {consumer_group: broken, severity: warning}
            exp_annotations:
              summary: broken cannot read some of its conversions.
              runbook: docs/monitoring.md#detectorrejectingconversions

  - name: reviews that have stopped or never began, but not one that was missed
    interval: 1m
    input_series:
      - {series: 'detector_review_timestamp_seconds{consumer_group="stopped"}', values: 0x59 3600x240}
      - {series: 'detector_review_timestamp_seconds{consumer_group="never"}', values: 0x300}
      - {series: 'detector_review_timestamp_seconds{consumer_group="hourly"}', values: 0x59 3600x59 7200x59 10800x59 14400x60}
      - {series: 'detector_review_timestamp_seconds{consumer_group="missed-one"}', values: 0x59 3600x59 7200x119 14400x60}
    alert_rule_test:
      - {alertname: DetectorReviewsStopped, eval_time: 175m, exp_alerts: []}
      - alertname: DetectorReviewsStopped
        eval_time: 245m
        exp_alerts:
          - exp_labels: {consumer_group: stopped, severity: warning}
            exp_annotations:
              summary: No review of the archive of stopped has finished for hours.
              runbook: docs/monitoring.md#detectorreviewsstopped
          - exp_labels: {consumer_group: never, severity: warning}
            exp_annotations:
              summary: No review of the archive of never has finished for hours.
              runbook: docs/monitoring.md#detectorreviewsstopped
