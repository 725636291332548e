#!/bin/bash
(
  set -ex
  diff service.ini /tests/expected.ini
)
echo $(($? == 0)) >/logs/verifier/reward.txt
