#!/bin/sh
# Usage: imports_test.sh LIBRARY CAMPAIGN SPARED
# Each function that the library imports has a stand-in in the campaign, or a reason to have none.
set -eu

# The C library's headers rename some functions.
imports=$(nm -D --undefined-only "$1" | awk '{ print $NF }' | sed -E '
    s/@.*//; s/^__(isoc[0-9]+|xpg)_//; s/^__(.*)_(chk|2)$/\1/; s/64$//
    s/^__(f?)xstat$/\1stat/; s/^__cxa_atexit$/atexit/; s/^__register_atfork$/pthread_atfork/')
diverted=$(nm "$2" | sed -n 's/.* T __wrap_//p')
spared=$(grep -v '^#' "$3" | tr ' ' '\n')

echo "$imports" | grep -qx socket || { echo "cannot read the library's imports" && exit 1; }
unknown=$(echo "$imports" | grep -vxF "$diverted" | grep -vxE "$spared" || true)
if [ -n "$unknown" ]; then
    printf '%s\n' "The library calls these, and tests/faults never makes them fail:" "$unknown" \
        "Give each a stand-in in calls.c, or a reason in spared.txt."
    exit 1
fi
echo "$(echo "$imports" | wc -l) imports, $(echo "$diverted" | wc -l) stand-ins"
