#!/bin/bash
(
  set -ex
  [ "$(cat answer.txt)" = 10.0.0.7 ]
)
echo $(($? == 0)) >/logs/verifier/reward.txt
