#!/bin/bash
while read -r time name; do echo "$(date -d "$time" +%s) $name"; done <events.txt | sort -n | cut -d' ' -f2 >answer.txt
