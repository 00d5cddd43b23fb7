use std::env;

use crate::error::{Result, bail};

/// Which of a job's processes or threads, its PEs, this one is.
///
/// ```
/// // Under mpirun, oshrun, srun or torchrun, the launcher knows. Otherwise this PE is alone.
/// let placement = gpubridge::Placement::from_env()?;
/// println!("PE {} of {}, on cuda:{}", placement.rank(), placement.size(), placement.local_rank());
/// # Ok::<(), gpubridge::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    job: String,
    rank: usize,
    size: usize,
    local_rank: usize,
    is_on_one_machine: bool,
}

/// The variables that a launcher sets.
struct Launcher {
    rank: &'static str,
    size: &'static str,
    local_rank: &'static str,
    /// The job is on one machine unless one of these differs from its size, or from 1.
    local_size: &'static str,
    machines: &'static str,
    /// Together, these tell the job from others. Without any, the PEs' common parent does.
    job: &'static [&'static str],
}

/// The innermost first, since srun may start torchrun or mpirun.
const LAUNCHERS: [Launcher; 5] = [
    Launcher {
        rank: "GPUBRIDGE_RANK",
        size: "GPUBRIDGE_SIZE",
        local_rank: "",
        local_size: "",
        machines: "",
        job: &["GPUBRIDGE_JOB"],
    },
    Launcher {
        rank: "RANK",
        size: "WORLD_SIZE",
        local_rank: "LOCAL_RANK",
        local_size: "LOCAL_WORLD_SIZE",
        machines: "",
        job: &[
            "TORCHELASTIC_RUN_ID",
            "MASTER_ADDR",
            "MASTER_PORT",
            "TORCHELASTIC_RESTART_COUNT",
        ],
    },
    Launcher {
        rank: "OMPI_COMM_WORLD_RANK",
        size: "OMPI_COMM_WORLD_SIZE",
        local_rank: "OMPI_COMM_WORLD_LOCAL_RANK",
        local_size: "OMPI_COMM_WORLD_LOCAL_SIZE",
        machines: "",
        job: &["PMIX_NAMESPACE"],
    },
    Launcher {
        rank: "PMI_RANK",
        size: "PMI_SIZE",
        local_rank: "MPI_LOCALRANKID",
        local_size: "MPI_LOCALNRANKS",
        machines: "SLURM_STEP_NUM_NODES",
        job: &[],
    },
    Launcher {
        rank: "SLURM_PROCID",
        size: "SLURM_STEP_NUM_TASKS",
        local_rank: "SLURM_LOCALID",
        local_size: "",
        machines: "SLURM_STEP_NUM_NODES",
        job: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
    },
];

impl Placement {
    /// PE `rank` of `size` on this machine. They meet under the name `job`, which no other job of
    /// this user's may be joining at the same time.
    pub fn new(job: &str, rank: usize, size: usize) -> Result<Self> {
        if rank >= size || i32::try_from(size).is_err() {
            bail!(InvalidArgument, "there is no rank {rank} among {size} PEs");
        }
        Ok(Self {
            job: job.into(),
            rank,
            size,
            local_rank: rank,
            is_on_one_machine: true,
        })
    }

    /// What the launcher says: `GPUBRIDGE_RANK`, `GPUBRIDGE_SIZE` and `GPUBRIDGE_JOB` if you are
    /// your own, or the variables of torchrun, Open MPI, MPICH or Slurm. With none, rank 0 of 1.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(|name| env::var(name).ok())
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let text = |name: &str| {
            Some(name)
                .filter(|name| !name.is_empty())
                .and_then(&variable)
                .filter(|text| !text.is_empty())
        };
        let number = |name: &str| match text(name)
            .map(|text| text.trim().parse::<usize>().map_err(|_| text))
        {
            Some(Err(text)) => bail!(InvalidArgument, "{name} is {text:?}, which is not a count"),
            number => Ok(number.and_then(Result::ok)),
        };
        let [ours, ..] = &LAUNCHERS;
        if text(ours.rank).is_some() != text(ours.size).is_some() {
            bail!(
                InvalidArgument,
                "set both {} and {}, or neither",
                ours.rank,
                ours.size
            );
        }
        let is_present =
            |launcher: &&Launcher| text(launcher.rank).is_some() && text(launcher.size).is_some();
        let Some(launcher) = LAUNCHERS.iter().find(is_present) else {
            return Self::new("", 0, 1);
        };
        let (rank, size) = (
            number(launcher.rank)?.unwrap_or(0),
            number(launcher.size)?.unwrap_or(1),
        );
        let mut job: Vec<String> = launcher.job.iter().filter_map(|name| text(name)).collect();
        if job.is_empty() {
            job.push(format!(
                "children of {}",
                std::os::unix::process::parent_id()
            ));
        }
        Ok(Self {
            local_rank: number(launcher.local_rank)?.unwrap_or(rank),
            is_on_one_machine: number(launcher.local_size)?.unwrap_or(size) == size
                && number(launcher.machines)?.unwrap_or(1) == 1,
            ..Self::new(&job.join("/"), rank, size)?
        })
    }

    /// This PE's number, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many PEs there are.
    pub fn size(&self) -> usize {
        self.size
    }

    /// This PE's number among those on its machine, to choose a GPU by.
    pub fn local_rank(&self) -> usize {
        self.local_rank
    }

    /// Whether all the PEs are on this machine.
    pub fn is_on_one_machine(&self) -> bool {
        self.is_on_one_machine
    }

    pub(crate) fn job(&self) -> &str {
        &self.job
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(variables: &str) -> Result<(usize, usize, usize, bool, String)> {
        let lookup = |name: &str| {
            variables
                .split(' ')
                .find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        };
        let Placement {
            job,
            rank,
            size,
            local_rank,
            is_on_one_machine,
        } = Placement::from_variables(lookup)?;
        Ok((rank, size, local_rank, is_on_one_machine, job))
    }

    #[test]
    fn launchers_are_understood() {
        let slurm = "SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=8 SLURM_LOCALID=1 SLURM_STEP_NUM_NODES=2 SLURM_JOB_ID=7 SLURM_STEP_ID=0";
        let torchrun = "RANK=1 WORLD_SIZE=2 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 MASTER_ADDR=localhost MASTER_PORT=29500";
        let open_mpi = "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE=a@1";
        assert_eq!(place("").unwrap(), (0, 1, 0, true, "".into()));
        assert_eq!(place(slurm).unwrap(), (5, 8, 1, false, "7/0".into()));
        assert_eq!(place(open_mpi).unwrap(), (3, 4, 1, false, "a@1".into()));
        assert_eq!(
            place(&format!("{slurm} {torchrun}")).unwrap(),
            (1, 2, 1, true, "localhost/29500".into())
        );
        // A batch script that srun did not start, and a stray variable.
        assert_eq!(place("SLURM_PROCID=0 SLURM_NTASKS=8 RANK=3").unwrap().1, 1);
    }

    #[test]
    fn bad_variables_are_named() {
        let message = |variables| place(variables).unwrap_err().to_string();
        assert_eq!(
            message("RANK=one WORLD_SIZE=2"),
            "RANK is \"one\", which is not a count"
        );
        assert_eq!(
            message("RANK=2 WORLD_SIZE=2"),
            "there is no rank 2 among 2 PEs"
        );
        assert_eq!(
            message("GPUBRIDGE_RANK=0"),
            "set both GPUBRIDGE_RANK and GPUBRIDGE_SIZE, or neither"
        );
    }
}
