namespace: tryst
resources: [prometheus.yaml, ../../configs/monitoring]

configMapGenerator:
  - name: prometheus
    files: [prometheus.yml=scrape.yml]
