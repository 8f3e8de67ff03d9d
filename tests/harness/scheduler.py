"""What the tests of both schedulers need."""

import subprocess

from harness import until, write

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def call(*words, check=True, **settings):
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=90, **settings)
    assert result.returncode == 0 or not check, f"{words}: {result.stdout}{result.stderr}"
    return result.stdout


class Jobs:
    """A job script that never touches a GPU. It notes its variables, locks a file for each GPU, and waits."""

    def __init__(self, directory):
        self.directory, self.script = directory, directory / "job.sh"
        directory.mkdir()
        directory.chmod(0o777)
        write(
            self.script,
            f"""#!/bin/bash -p
            cd {directory}
            job=${{SLURM_JOB_ID:-$JOB_ID.$SGE_TASK_ID}}; job=${{job%.undefined}}
            for gpu in ${{CUDA_VISIBLE_DEVICES//,/ }}; do exec {{lock}}>lock-$gpu; flock -n $lock || touch twice; done
            echo "${{CUDA_VISIBLE_DEVICES-unset}}" >draft-$job; mv draft-$job started-$job
            until [[ -e end-$job ]]; do sleep 0.1; done""",
        )
        self.script.chmod(0o755)

    def running(self):
        """The visible devices of each job that has started and has not been ended."""
        files = {file.name.removeprefix("started-"): file for file in self.directory.glob("started-*")}
        return {
            job: [device for device in file.read_text().strip().split(",") if device]
            for job, file in files.items()
            if not (self.directory / f"end-{job}").exists()
        }

    def devices(self, job):
        until(lambda: job in self.running(), timeout=120)
        return self.running()[job]

    def end(self, *jobs):
        for job in jobs:
            (self.directory / f"end-{job}").touch()

    def shared_a_gpu(self):
        return (self.directory / "twice").exists()
