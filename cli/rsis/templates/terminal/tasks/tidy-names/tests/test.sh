#!/bin/bash
(
  set -ex
  [ "$(cat photos/old_mill.jpg photos/-draft_2.png "photos/Summer Trip/day_one.jpg" | xargs)" = "1 2 3" ]
  [ "$(find photos -type f | wc -l)" = 3 ]
)
echo $(($? == 0)) >/logs/verifier/reward.txt
