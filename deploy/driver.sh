#!/bin/bash
# The driver as a batch job, for sites that allow no long processes on login nodes. Compute nodes must be allowed to
# submit jobs. Activate the environment that has bbfdask, and pass the arguments of `bbfdask run`:
#
#   sbatch deploy/driver.sh CORPUS --out DIR --cluster slurm.toml
#   qsub deploy/driver.sh CORPUS --out DIR --cluster sge.toml
#   qsub -- /bin/bash "$PWD/deploy/driver.sh" CORPUS ...     (PBS Pro; add -V and the limits to qsub)
#   bsub -W 24:00 -M 8000 bash deploy/driver.sh CORPUS ...   (LSF)
#
# If the driver runs out of time, submit it again: it resumes. Its log has the ssh command for the dashboard.

#SBATCH --job-name=bbfdask-driver --time=24:00:00 --mem=8G --cpus-per-task=1
#$ -N bbfdask-driver -l h_rt=24:00:00 -S /bin/bash -cwd -V -j y

cd "${PBS_O_WORKDIR:-.}" || exit 1
# Grid Engine and PBS give a job another PATH than the one that it was submitted with.
PATH=${SGE_O_PATH:-${PBS_O_PATH:-$PATH}}
# Worker jobs would inherit this job's memory request.
unset SLURM_MEM_PER_NODE SLURM_MEM_PER_CPU
exec bbfdask run "$@"
