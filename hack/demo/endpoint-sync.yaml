networking:
  replicateServices:
    fromHost:
      - from: example/source-service
        to: example/source-service
