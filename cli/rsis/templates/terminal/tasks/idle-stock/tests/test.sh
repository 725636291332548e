#!/bin/bash
(
  set -ex
  [ "$(paste -sd, answer.txt)" = ladle,whisk ]
)
echo $(($? == 0)) >/logs/verifier/reward.txt
