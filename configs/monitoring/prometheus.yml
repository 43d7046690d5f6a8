# The targets are those of `scripts/cluster.sh`. For your own cluster, list each process's `metrics` address.
global:
  scrape_interval: 2s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: tryst-coordinator
    static_configs:
      - targets: ["127.0.0.1:7401", "127.0.0.1:7402"]
  - job_name: tryst-node
    static_configs:
      - targets: ["127.0.0.1:7411", "127.0.0.1:7412", "127.0.0.1:7413"]
