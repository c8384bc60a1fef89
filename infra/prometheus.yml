# Scrapes `dropmesh up --metrics-port 7410`. Name each process itself: a gateway would hide a node that is down.
global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: dropmesh
    # With tokens, add: authorization: { credentials_file: /etc/prometheus/dropmesh-read-token }
    static_configs:
      - targets: ["127.0.0.1:7400", "127.0.0.1:7401", "127.0.0.1:7402"]

  - job_name: dropmesh-watchers
    static_configs:
      - targets: ["127.0.0.1:7410"]
