global: {scrape_interval: 5s, evaluation_interval: 10s}

rule_files: [alerts.yml]

scrape_configs:
  - job_name: tryst-coordinator
    dns_sd_configs:
      - {names: [tryst-coordinator.tryst.svc.cluster.local], type: A, port: 7401, refresh_interval: 5s}
  - job_name: tryst-node
    dns_sd_configs:
      - {names: [tryst-node.tryst.svc.cluster.local], type: A, port: 7401, refresh_interval: 5s}
