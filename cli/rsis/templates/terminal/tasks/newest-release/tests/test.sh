#!/bin/bash
(
  set -ex
  [ "$(cat answer.txt)" = 2.10.2 ]
)
echo $(($? == 0)) >/logs/verifier/reward.txt
