# Scrapes three nodes and a proxy that run with --http 0.0.0.0:8420 and the cluster's certificate.
rule_files: [alerts.yml]
scrape_configs:
  - job_name: ramify
    scrape_interval: 15s
    scheme: https
    tls_config:
      # From `ramify init`, or from a node's data directory. Every member's certificate has this name.
      ca_file: ca.crt
      server_name: ramify
    static_configs:
      - targets: ["node-1:8420", "node-2:8420", "node-3:8420", "proxy:8420"]
