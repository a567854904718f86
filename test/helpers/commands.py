"""Runs the project's programs, which lit has put on the PATH."""

import subprocess


def run(*words, status=0, **options):
    """Insists on the exit status, unless that is None. `options` go to `subprocess.run`."""
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, **options)
    assert status in (None, done.returncode), done.stdout + done.stderr
    return done


def warpsmith(*words, **options):
    """All that the command printed."""
    done = run("warpsmith", *words, **options)
    return done.stdout + done.stderr
