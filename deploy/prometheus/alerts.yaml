# Alerts on the gauges of `fuzzydist metrics`, which are there between runs too. The times suit one run a day.
groups:
  - name: fuzzydist
    rules:
      - alert: FuzzydistRunFailed
        expr: fuzzydist_last_run_failed == 1
        labels: {severity: critical}
        annotations:
          summary: The latest run of {{ $labels.out }} failed. `fuzzydist status` gives the cause.
      - alert: FuzzydistNoRecentSuccess
        expr: time() - (fuzzydist_last_success_timestamp_seconds != 0) > 30 * 3600 # a first run is not late
        labels: {severity: critical}
        annotations:
          summary: No run of {{ $labels.out }} has ended well for 30 hours. Check the scheduler and the cluster.
      - alert: FuzzydistRunUnfinished
        expr: fuzzydist_last_run_unfinished == 1 and time() - fuzzydist_last_run_timestamp_seconds > 12 * 3600
        labels: {severity: warning}
        annotations:
          summary: A run of {{ $labels.out }} started over 12 hours ago, and is stuck or was killed.
      - alert: FuzzydistModelHeldBack
        expr: fuzzydist_model_held_back == 1
        labels: {severity: warning}
        annotations:
          summary: The new model of {{ $labels.out }} is worse, and the earlier one stays live. Check the examples.
      - alert: FuzzydistDrift
        expr: fuzzydist_drift_warning == 1
        labels: {severity: warning}
        annotations:
          summary: The new images of {{ $labels.out }} are unlike its usual ones, so their tags may be worse.
      - alert: FuzzydistRecordsUnreadable
        expr: fuzzydist_records_readable == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The run records of {{ $labels.out }} cannot be read. Check the path and the credentials.
      - alert: FuzzydistMetricsMissing
        expr: absent(fuzzydist_records_readable)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Prometheus gets nothing from `fuzzydist metrics`, so no other alert can fire.
