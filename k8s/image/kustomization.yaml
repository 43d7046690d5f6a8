# Where the image built from k8s/Dockerfile is. Set `newName` to its name in your registry.
kind: Component
images:
  - {name: tryst, newName: tryst, newTag: 0.1.0}
