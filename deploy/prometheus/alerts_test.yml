# For `promtool test rules`. Each test has a case that must fire, and one close to it that must not.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="ramify", instance="a"}', values: 0x30}
      - {series: 'up{job="ramify", instance="b"}', values: 1x29 0}
    alert_rule_test:
      - alertname: RamifyDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: ramify, severity: critical, instance: "a"}
            exp_annotations: {summary: "a does not answer"}
  - interval: 1m
    input_series:
      - {series: 'ramify_ready{job="ramify", instance="a"}', values: 0x30}
      - {series: 'ramify_ready{job="ramify", instance="b"}', values: 1x25 0x4}
    alert_rule_test:
      - alertname: RamifyNotReady
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: ramify, severity: warning, instance: "a"}
            exp_annotations: {summary: "a runs and cannot serve"}
  - interval: 1m
    input_series:
      - {series: 'ramify_partition_has_primary{job="ramify", instance="a", partition="1"}', values: 0x30}
      - {series: 'ramify_partition_has_primary{job="ramify", instance="a", partition="2"}', values: 0x30}
      - {series: 'ramify_partition_has_primary{job="ramify", instance="b", partition="2"}', values: 1x30}
    alert_rule_test:
      - alertname: RamifyNoPrimary
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: ramify, severity: critical, partition: "1"}
            exp_annotations: {summary: "Partition 1 has no primary, so its queues have stopped"}
  - interval: 1m
    input_series:
      - {series: 'ramify_copy_caught_up{job="ramify", node="a", partition="1"}', values: 0x30}
      - {series: 'ramify_copy_caught_up{job="ramify", node="a", partition="2"}', values: 1x30}
      - {series: 'ramify_copy_caught_up{job="ramify", node="b", partition="1"}', values: 1x27 0x2}
    alert_rule_test:
      - alertname: RamifyCopyBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: ramify, severity: warning, node: "a"}
            exp_annotations: {summary: "A copy on a is down or behind"}
  - interval: 1m
    input_series:
      - {series: 'ramify_partition_term{job="ramify", partition="1"}', values: 2+2x30}
      - {series: 'ramify_partition_term{job="ramify", partition="2"}', values: 2x20 8x9}
    alert_rule_test:
      - alertname: RamifyFrequentElections
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: ramify, severity: warning, partition: "1"}
            exp_annotations: {summary: "Partition 1 keeps changing its primary"}
  - interval: 1m
    input_series:
      - {series: 'ramify_disk_full{job="ramify", instance="a"}', values: 1x30}
      - {series: 'ramify_disk_full{job="ramify", instance="b"}', values: 0x30}
    alert_rule_test:
      - alertname: RamifyDiskFull
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: ramify, severity: critical, instance: "a"}
            exp_annotations: {summary: "The disk of a is full, so puts are refused"}
  - interval: 1m
    input_series:
      - {series: 'ramify_disk_free_bytes{job="ramify", instance="a"}', values: 100000000000-1000000000x30}
      - {series: 'ramify_disk_free_bytes{job="ramify", instance="b"}', values: 100000000000-1000000x30}
    alert_rule_test:
      - alertname: RamifyDiskFilling
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: ramify, severity: warning, instance: "a"}
            exp_annotations: {summary: "The disk of a is nearly full, or will be in four hours"}
  - interval: 1m
    input_series:
      - {series: 'ramify_sync_duration_seconds_bucket{job="ramify", instance="a", le="0.25"}', values: 0+90x30}
      - {series: 'ramify_sync_duration_seconds_bucket{job="ramify", instance="a", le="1"}', values: 0+100x30}
      - {series: 'ramify_sync_duration_seconds_bucket{job="ramify", instance="a", le="+Inf"}', values: 0+100x30}
      - {series: 'ramify_sync_duration_seconds_bucket{job="ramify", instance="b", le="0.25"}', values: 0+100x30}
      - {series: 'ramify_sync_duration_seconds_bucket{job="ramify", instance="b", le="1"}', values: 0+100x30}
      - {series: 'ramify_sync_duration_seconds_bucket{job="ramify", instance="b", le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - alertname: RamifySlowDisk
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: ramify, severity: warning, instance: "a"}
            exp_annotations: {summary: "The disk of a is slow to sync"}
  - interval: 1m
    input_series:
      - {series: 'ramify_certificate_expiry_timestamp_seconds{job="ramify", instance="a", use="http"}', values: 86400x30}
      - {series: 'ramify_certificate_expiry_timestamp_seconds{job="ramify", instance="a", use="cluster"}', values: 1296000x30}
    alert_rule_test:
      - alertname: RamifyCertificateExpiring
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: ramify, severity: warning, instance: "a", use: "http"}
            exp_annotations: {summary: "The http certificate of a ends within a week"}
  - interval: 1m
    input_series:
      - {series: 'ramify_messages_refused_total{job="ramify", domain="a"}', values: 0+1x30}
      - {series: 'ramify_messages_refused_total{job="ramify", domain="b"}', values: 0x26 9x3}
    alert_rule_test:
      - alertname: RamifyPutsRefused
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: ramify, severity: warning, domain: "a"}
            exp_annotations: {summary: "Puts to domain a keep being refused"}
  - interval: 1m
    input_series:
      - {series: 'ramify_app_oldest_message_age_seconds{job="ramify", queue="fanout/q", app="a"}', values: 3000+60x30}
      - {series: 'ramify_app_oldest_message_age_seconds{job="ramify", queue="fanout/q", app="b"}', values: 0+60x30}
    alert_rule_test:
      - alertname: RamifyOldBacklog
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: ramify, severity: warning, queue: "fanout/q", app: "a"}
            exp_annotations: {summary: "App a of fanout/q has a message that is over an hour old"}
  - interval: 1m
    input_series:
      - {series: 'ramify_messages_dead_total{job="ramify", domain="a"}', values: 0x25 1x4}
      - {series: 'ramify_messages_dead_total{job="ramify", domain="b"}', values: 7x30}
    alert_rule_test:
      - alertname: RamifyDeadLetters
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: ramify, severity: warning, domain: "a"}
            exp_annotations: {summary: "Domain a has new dead letters"}
  - interval: 1m
    input_series:
      - {series: 'ramify_messages_expired_total{job="ramify", domain="a"}', values: 0x25 1x4}
      - {series: 'ramify_messages_expired_total{job="ramify", domain="b"}', values: 7x30}
    alert_rule_test:
      - alertname: RamifyMessagesExpired
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: ramify, severity: info, domain: "a"}
            exp_annotations: {summary: "Messages in domain a expired before they were settled"}
  - interval: 1m
    input_series:
      - {series: 'ramify_broadcasts_dropped_total{job="ramify", instance="a", domain="a"}', values: 0+5x30}
      - {series: 'ramify_broadcasts_dropped_total{job="ramify", instance="b", domain="a"}', values: 7x30}
    alert_rule_test:
      - alertname: RamifyBroadcastsDropped
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: ramify, severity: warning, instance: "a", domain: "a"}
            exp_annotations: {summary: "A link of a is too slow for domain a"}
  - interval: 1m
    input_series:
      - {series: 'ramify_proxies{job="ramify", instance="a", state="missing"}', values: 2x30}
      - {series: 'ramify_proxies{job="ramify", instance="b", state="missing"}', values: 2x30}
      - {series: 'ramify_proxies{job="ramify-other", instance="cut-off", state="missing"}', values: 3x30}
      - {series: 'ramify_proxies{job="ramify-other", instance="d", state="missing"}', values: 0x30}
    alert_rule_test:
      - alertname: RamifyProxyMissing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: ramify, severity: warning}
            exp_annotations: {summary: "Proxies have vanished without being stopped: 2"}
