# Scrape the web port under the job name "preread". Each `runbook` is a heading of docs/runbook.md.
groups:
  - name: preread
    rules:
      - alert: PrereadDown
        expr: up{job="preread"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The gateway, or its web port, does not answer."
          runbook: The gateway does not start
      - alert: PrereadNotReady
        expr: preread_ready == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The gateway cannot take or read studies: see /readyz."
          runbook: Senders are refused
      - alert: PrereadDiskLow
        expr: preread_disk_free_bytes < 3 * preread_disk_min_free_bytes
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The spool's disk is nearly down to where intake pauses."
          runbook: The disk is low
      - alert: PrereadRefusesSenders
        expr: increase(preread_refusals_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Senders were turned away: {{ $labels.reason }}."
          runbook: Senders are refused
      - alert: PrereadBrokerDown
        expr: preread_broker_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Jobs cannot be handed to Redis."
          runbook: Jobs wait
      - alert: PrereadNoWorkers
        expr: preread_worker_processes == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No worker is in service."
          runbook: Jobs wait
      - alert: PrereadJobsLate
        expr: preread_jobs_oldest_seconds{priority!="low"} > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Jobs of priority {{ $labels.priority }} wait for over five minutes."
          runbook: Jobs wait
      - alert: PrereadJobsParked
        expr: preread_jobs_parked > 0
        labels: { severity: warning }
        annotations:
          summary: "Jobs were given up after repeated failures."
          runbook: A job is parked
      - alert: PrereadManyFailures
        expr: sum by (instance) (increase(preread_results_total{status="failed"}[1h])) > 5
        labels: { severity: warning }
        annotations:
          summary: "Many images cannot be read."
          runbook: A study has no result
      - alert: PrereadDeliveryFailing
        expr: preread_deliveries_failing > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Objects do not reach {{ $labels.destination }}."
          runbook: Results do not reach a destination
      - alert: PrereadDeliveryLate
        expr: preread_deliveries_oldest_seconds > 6 * 3600
        labels: { severity: warning }
        annotations:
          summary: "An object has waited for {{ $labels.destination }} for six hours."
          runbook: Results do not reach a destination
      - alert: PrereadObjectsToRemove
        expr: preread_objects_to_remove > 0
        labels: { severity: critical }
        annotations:
          summary: "Results lie in a PACS under a patient or study that was corrected."
          runbook: A result is under the wrong patient
      - alert: PrereadConfigNotInUse
        expr: preread_config_in_use == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The last reload did not take effect in full."
          runbook: A changed setting has no effect
      - alert: PrereadDrift
        expr: preread_drift == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Station {{ $labels.station }} has drifted on {{ $labels.signal }}."
          runbook: A station drifts
