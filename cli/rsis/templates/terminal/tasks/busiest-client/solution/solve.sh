#!/bin/bash
awk '$4 ~ /^5[0-9][0-9]$/ {print $1}' requests.txt | sort | uniq -c | sort -rn | awk 'NR == 1 {print $2}' >answer.txt
