#!/bin/bash
sed -i '/^\[database/,/^\[cache/s/5432/6543/; /^\[cache/,$s/= no/= yes/' service.ini
