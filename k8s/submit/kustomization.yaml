namespace: tryst
resources: [job.yaml]
components: [../image]

configMapGenerator:
  # List the model's scripts and mapping here too.
  - name: tryst-model
    files: [model.toml]
