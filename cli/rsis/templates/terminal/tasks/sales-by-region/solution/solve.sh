#!/bin/bash
python3 - <<'END'
import collections, csv, json
totals = collections.Counter()
for row in csv.DictReader(open("sales.csv")):
    totals[row["region"].lower()] += int(row["amount"].replace(",", ""))
json.dump(totals, open("totals.json", "w"))
END
