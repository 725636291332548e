#!/bin/bash
find notes -type f | sort | xargs sha256sum | awk 'seen[$1]++ {print $2}' | xargs rm
