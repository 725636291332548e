#!/bin/bash
(
  set -ex
  [ "$(cat answer.txt)" = marigold ]
)
echo $(($? == 0)) >/logs/verifier/reward.txt
