#!/bin/bash
# The program that bench/recovery.sh measures with.
# shellcheck source=../harness.sh
. "$SOURCE/tests/harness.sh"

times='( +[0-9.]+){4}'

test_counts_recoveries() {
    exits 0 harm label kill 2 covey run -n 8 --grace never recover_covey
    has out "^label +2 \| +2$times \| +14 of +14 \| +2$times$"
    lacks out launcher
}

test_job_that_does_not_start() {
    exits 1 harm label kill 1 covey run -n 2 recover_covey
    has err 'the job did not start'
    has trial-*/log 'takes 8 ranks, not 2'
}

run_test "$1"
