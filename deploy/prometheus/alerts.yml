# docs/monitoring.md says what to do for each. The rules take one job for one cluster, with a name that starts with ramify.
groups:
  - name: ramify
    rules:
      - alert: RamifyDown
        expr: up{job=~"ramify.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: RamifyNotReady
        expr: ramify_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs and cannot serve"
      - alert: RamifyNoPrimary
        expr: max by (job, partition) (ramify_partition_has_primary) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Partition {{ $labels.partition }} has no primary, so its queues have stopped"
      - alert: RamifyCopyBehind
        expr: min by (job, node) (ramify_copy_caught_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A copy on {{ $labels.node }} is down or behind"
      - alert: RamifyFrequentElections
        expr: max by (job, partition) (delta(ramify_partition_term[15m])) > 12
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Partition {{ $labels.partition }} keeps changing its primary"
      - alert: RamifyProxyMissing
        expr: min by (job) (ramify_proxies{state="missing"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Proxies have vanished without being stopped: {{ $value }}"
      - alert: RamifyDiskFull
        expr: ramify_disk_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} is full, so puts are refused"
      - alert: RamifyDiskFilling
        expr: ramify_disk_free_bytes < 1024 * 1024 * 1024 or predict_linear(ramify_disk_free_bytes[1h], 4 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is nearly full, or will be in four hours"
      - alert: RamifySlowDisk
        expr: histogram_quantile(0.99, rate(ramify_sync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is slow to sync"
      - alert: RamifyCertificateExpiring
        expr: ramify_certificate_expiry_timestamp_seconds - time() < 7 * 24 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.use }} certificate of {{ $labels.instance }} ends within a week"
      - alert: RamifyPutsRefused
        expr: sum by (job, domain) (rate(ramify_messages_refused_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Puts to domain {{ $labels.domain }} keep being refused"
      - alert: RamifyOldBacklog
        expr: max by (job, queue, app) (ramify_app_oldest_message_age_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "App {{ $labels.app }} of {{ $labels.queue }} has a message that is over an hour old"
      - alert: RamifyDeadLetters
        expr: sum by (job, domain) (increase(ramify_messages_dead_total[15m])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Domain {{ $labels.domain }} has new dead letters"
      - alert: RamifyMessagesExpired
        expr: sum by (job, domain) (increase(ramify_messages_expired_total[15m])) > 0
        for: 1m
        labels: {severity: info}
        annotations:
          summary: "Messages in domain {{ $labels.domain }} expired before they were settled"
      - alert: RamifyBroadcastsDropped
        expr: sum by (job, instance, domain) (rate(ramify_broadcasts_dropped_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A link of {{ $labels.instance }} is too slow for domain {{ $labels.domain }}"
