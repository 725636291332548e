#!/bin/bash
(
  set -ex
  cd site
  [ "$(stat -c %a tools tools/deploy tools/vars.sh .tls.key index.html | xargs)" = "755 755 644 600 644" ]
)
echo $(($? == 0)) >/logs/verifier/reward.txt
