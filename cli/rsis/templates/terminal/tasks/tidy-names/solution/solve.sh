#!/bin/bash
find photos -type f | while read -r path; do
  mv "$path" "${path%/*}/$(echo "${path##*/}" | tr 'A-Z ' 'a-z_')"
done
