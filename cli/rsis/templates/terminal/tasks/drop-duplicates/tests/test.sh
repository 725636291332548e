#!/bin/bash
(
  set -ex
  [ "$(find notes -type f | sort | xargs)" = "notes/a/list notes/a/todo notes/b/list" ]
)
echo $(($? == 0)) >/logs/verifier/reward.txt
