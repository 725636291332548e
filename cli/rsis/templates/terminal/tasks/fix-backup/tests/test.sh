#!/bin/bash
(
  set -ex
  mkdir "/tmp/my files" && echo 1 >"/tmp/my files/a b" && echo 2 >"/tmp/my files/.hidden"
  bash backup.sh "/tmp/my files" "/tmp/new/my copy"
  diff -r "/tmp/my files" "/tmp/new/my copy"
  if bash backup.sh /tmp/absent /tmp/other; then false; fi
)
echo $(($? == 0)) >/logs/verifier/reward.txt
