#!/bin/bash
find site -type d -exec chmod 755 {} +
find site -type f | while read -r path; do
  if [[ $path = *.key ]]; then mode=600; elif [ "$(head -c 2 "$path")" = '#!' ]; then mode=755; else mode=644; fi
  chmod $mode "$path"
done
