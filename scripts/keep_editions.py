"""Keep a release's notebooks, without outputs, so that a hand-in is read against the edition that it was made from.

Usage: python scripts/keep_editions.py COMMIT
"""

import json
import subprocess
import sys
from pathlib import PurePosixPath

from grader.course.handout.packaging import write_zip
from grader.course.store.edition import PAST_EDITIONS, Edition


def git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], capture_output=True, check=True).stdout


def main(commit: str) -> None:
    files = {}
    for path in map(PurePosixPath, git("ls-tree", "-r", "--name-only", commit, "notebooks").decode().split()):
        edition = Edition(json.loads(git("show", f"{commit}:{path}")))
        files[f"{path.stem}/{edition.language}.ipynb"] = edition.without_outputs
    write_zip(PAST_EDITIONS / f"{len(list(PAST_EDITIONS.glob('*.zip'))) + 1}.zip", files)


if __name__ == "__main__":
    main(sys.argv[1])
