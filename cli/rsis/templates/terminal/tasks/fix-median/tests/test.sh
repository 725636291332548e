#!/bin/bash
(
  set -ex
  python3 -c 'from stats import median; assert (median([5, 1, 3]), median([4, 1, 2, 3])) == (3, 2.5)'
  python3 -c 'from stats import median; given = [2, 1]; median(given); assert given == [2, 1]'
  python3 -c 'import stats, unittest; unittest.TestCase().assertRaises(ValueError, stats.median, [])'
)
echo $(($? == 0)) >/logs/verifier/reward.txt
