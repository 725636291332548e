#!/bin/bash
echo 'mkdir -p "$2" && cp -R "$1/." "$2"' >backup.sh
