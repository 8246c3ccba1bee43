rule_files: [../../deploy/monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'preread_deliveries_failing{destination="pacs"}', values: "3x5 0x5 3x40" }
      - { series: 'preread_drift{station="ICU",signal="tuberculosis"}', values: "1x50" }
      - { series: 'preread_drift{station="ER",signal="tuberculosis"}', values: "0x50" }
      - { series: 'preread_jobs_oldest_seconds{priority="low"}', values: "9000x50" }
    promql_expr_test:
      - expr: count by (alertname, station) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: []
      - expr: count by (alertname, station) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - { labels: '{alertname="PrereadDeliveryFailing"}', value: 1 }
          - { labels: '{alertname="PrereadDrift",station="ICU"}', value: 1 }
