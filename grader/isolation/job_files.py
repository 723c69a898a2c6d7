"""The files in a worker's folder, which carry a job there and back."""

REQUEST, CASES, REPLY, SCRATCH = "request", "cases", "reply", "scratch"
# Holds the path of the checks file that the job needs.
CHECKS = "checks"
# Written before any of the student's code runs: a process that ends without it was the grader's fault.
STARTED = b"started\n"
# Holds the number of the stage that the job has reached, in this many digits.
STAGE, STAGE_DIGITS = "stage", 9
