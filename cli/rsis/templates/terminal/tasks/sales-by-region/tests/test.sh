#!/bin/bash
(
  set -ex
  python3 -c 'import json; assert json.load(open("totals.json")) == {"north": 150, "south": 1250, "east": 50}'
)
echo $(($? == 0)) >/logs/verifier/reward.txt
