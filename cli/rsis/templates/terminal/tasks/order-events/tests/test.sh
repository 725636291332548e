#!/bin/bash
(
  set -ex
  [ "$(paste -sd, answer.txt)" = restart,backup,alert,deploy ]
)
echo $(($? == 0)) >/logs/verifier/reward.txt
