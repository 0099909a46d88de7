"""From a study's `slurm` section to its batch script."""

import re
import shlex
import sys
from pathlib import Path

from steinerscale import __version__
from steinerscale.engines.base import ENGINES
from steinerscale.errors import SteinerscaleError
from steinerscale.running.workers import TIME_UP
from steinerscale.study.spec import Study

FROZEN_STUDY = "study.pickle"
_WARNING_SECONDS = 90
_CPUS_PER_GPU = 4
"""A CPU each for the harness, vLLM's front end and its core, and one to spare. Slurm's own default is one in all."""
_GIGABYTES_PER_GPU = 32
"""Memory for each copy of a model. Many clusters default to 1 or 2 GB a CPU, which kills vLLM while it loads."""
_GPU_GRES = re.compile(r"(?:gres[:/])?gpu(?::(?!\d+$)[^:]+)?(?::(?P<count>\d{1,6}))?", re.ASCII)
"""`gpu[:type][:count]`"""


def script_text(study: Study, folder: Path, memory: str | None) -> str:
    """The script of a job that runs the study frozen in `folder`, and writes its output there."""
    # Slurm expands % in the names of output files, and sbatch cannot quote the rest.
    if re.search(r"[%\\]", str(folder)) or not str(folder).isprintable():
        raise SteinerscaleError(f"Slurm cannot write to {folder}, because of a character in it. Use another --jobs.")
    options = _sbatch_options(study, folder, memory)
    # srun passes Slurm's signals on to the program. Since Slurm 22.05 it does not inherit the CPUs.
    srun = [f"--{name}={options[name]}" for name in ("output", "open-mode", "cpus-per-task") if name in options]
    # Where sbatch exports nothing, srun does the same, and the program would not see what `setup` has set.
    srun.append("--export=ALL")
    program = [sys.executable, "-P", "-u", "-m", "steinerscale.running.slurm.array_job"]
    lines = ["#!/bin/bash"]
    for name, value in options.items():
        is_switch = value.lower() == "true"
        lines.append(f"#SBATCH --{name}" if is_switch else f"#SBATCH --{name}={shlex.quote(value)}")
    lines.append("")
    # A failed `module load` must fail the job, not run it without the module.
    lines += [f"{{ {command.strip()}\n}} || exit" for command in study.slurm.setup if command.strip()]
    lines.append(shlex.join(["srun", "--unbuffered", *srun, *program, __version__, str(folder / FROZEN_STUDY)]))
    return "\n".join(lines) + "\n"


def gpus_per_job(study: Study) -> int:
    """The GPUs that each job asks for, by `gpus` or by the option `gres`."""
    return max(int(_gpus(study).rpartition(":")[2]), _gres_gpus(study))


def memory_per_job(study: Study) -> str | None:
    """The value of `--mem`. None leaves it to the study's other options, or to the cluster."""
    slurm = study.slurm
    is_set_otherwise = any(name in slurm.options for name in ("mem-per-cpu", "mem-per-gpu", "exclusive"))
    if slurm.mem or is_set_otherwise or not _loads_weights(study):
        return slurm.mem
    return f"{_GIGABYTES_PER_GPU * max(gpus_per_job(study), 1)}G"


def _loads_weights(study: Study) -> bool:
    return any(ENGINES.named(study.engine.for_model(model).name).loads_weights for model in study.model_entries)


def _gpus(study: Study) -> str:
    """The value of `--gpus-per-node`, or "0" for none."""
    return study.slurm.gpus or ("1" if _loads_weights(study) and not _gres_gpus(study) else "0")


def _gres_gpus(study: Study) -> int:
    requests = (_GPU_GRES.fullmatch(entry.strip()) for entry in study.slurm.options.get("gres", "").split(","))
    return sum(int(request["count"] or 1) for request in requests if request)


def _sbatch_options(study: Study, folder: Path, memory: str | None) -> dict[str, str]:
    """The job's options, by sbatch's long names. A switch has the value "true"."""
    slurm, is_array = study.slurm, study.slurm.shards > 1
    cpus = slurm.cpus
    if not cpus and "cpus-per-gpu" not in slurm.options:
        cpus = max(1, _CPUS_PER_GPU * gpus_per_job(study))
    options = {
        "job-name": re.sub(r"[^\w.-]+", "_", study.name, flags=re.ASCII)[:64],
        "partition": slurm.partition,
        "account": slurm.account,
        "qos": slurm.qos,
        "constraint": slurm.constraint,
        "nodes": 1,
        "ntasks-per-node": 1,
        "gpus-per-node": None if _gpus(study) == "0" else _gpus(study),
        "cpus-per-task": cpus,
        "mem": memory,
        "time": slurm.time,
        "array": f"0-{slurm.shards - 1}%{min(slurm.parallel or slurm.shards, slurm.shards)}" if is_array else None,
        "output": folder / ("%A_%a_0_log.out" if is_array else "%j_0_log.out"),
        "open-mode": "append",
        "signal": f"{TIME_UP.name.removeprefix('SIG')}@{_WARNING_SECONDS}",
        "requeue": "true",
        **{name: None if value.lower() == "false" else value for name, value in slurm.options.items()},
    }
    return {name: str(value) for name, value in options.items() if value is not None}
