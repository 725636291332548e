# A real S3-compatible server for the slow tests, which start it on loopback. See docs/guides/sharing.md.
S3_DIR = $(CURDIR)/.cache/s3

SLOW_NEEDS += s3-install

.PHONY: s3-install

s3-install: $(S3_DIR)/bin/minio ## Download MinIO, the S3 server of the tests

$(S3_DIR)/bin/minio:
	micromamba create -q -y -p $(S3_DIR) -c conda-forge minio-server=2025.01.20.14.49.07
