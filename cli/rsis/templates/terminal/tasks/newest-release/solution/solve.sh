#!/bin/bash
sed 's/^v//' releases.txt | grep -xE '2\.[0-9]+\.[0-9]+' | sort -V | tail -n 1 >answer.txt
