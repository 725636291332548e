#!/bin/bash
tar xzf parcel && python3 -m zipfile -e middle . && gunzip <inner >answer.txt
