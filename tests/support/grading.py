"""A command verifier for the counting experiment, which a test can make fail or hang."""

GRADER = """\
for down in "$TRIAL_LOG".down*; do ! rm "$down" 2>/dev/null || exit 7; done
if [ -e "$TRIAL_LOG.hang" ]; then echo begun >"$TRIAL_LOG.hang"; sleep 600; fi
read -r case; n=${RSIS_TASK_ID#t}
case $case in *'"output":"'$n'\\n"'*) echo 1;; *) echo 0;; esac
"""


def with_grader(job, *, grader=GRADER, more="", **settings):
    job.write({"grader/grade.sh": grader})
    return job.set_up(more=f'verifier = {{ path = "grader", run = ". ./grade.sh" }}\n{more}', **settings)


def fail_gradings(job, count):
    """The next `count` gradings fail."""
    for number in range(count):
        job.log.with_suffix(f".down{number}").touch()
    return job
