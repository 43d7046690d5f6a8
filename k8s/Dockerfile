# scripts/release.sh && docker build -t tryst:0.1.0 -f k8s/Dockerfile target/dist/tryst
FROM scratch
COPY tryst /usr/local/bin/tryst
COPY configs /configs
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/tryst"]
