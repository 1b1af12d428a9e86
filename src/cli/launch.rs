//! Whether this process runs alone or as one rank of an MPI job.

use std::io::Write;
use std::process::ExitCode;

#[cfg(feature = "mpi")]
use candle_linear::cluster::Mpi;
use candle_linear::cluster::{Alone, Cluster};

use crate::flags::spell_error;

pub struct Launch {
    #[cfg(feature = "mpi")]
    mpi: Option<Mpi>,
}

fn count_in(variable: &str) -> Option<usize> {
    std::env::var(variable).ok()?.parse().ok()
}

/// The number of ranks that `mpirun` or `srun` started. `srun --mpi=pmix` sets no size of MPI's own.
fn ranks() -> usize {
    let slurm = || count_in("PMIX_RANK").and(count_in("SLURM_STEP_NUM_TASKS"));
    count_in("OMPI_COMM_WORLD_SIZE").or_else(|| count_in("PMI_SIZE")).or_else(slurm).unwrap_or(1)
}

impl Launch {
    pub fn new() -> Self {
        Self {
            #[cfg(feature = "mpi")]
            mpi: (ranks() > 1).then(Mpi::initialize).flatten(),
        }
    }

    pub fn cluster(&self) -> &dyn Cluster {
        #[cfg(feature = "mpi")]
        if let Some(mpi) = &self.mpi {
            return mpi;
        }
        &Alone
    }

    /// Refuses to have several ranks each do the whole job.
    pub fn check(&self, trains: bool) -> anyhow::Result<()> {
        anyhow::ensure!(
            trains || ranks() == 1,
            "only `train` can be split among processes; run this without mpirun"
        );
        anyhow::ensure!(
            self.cluster().size() == ranks(),
            "this build has no support for this MPI; install it again with `--features mpi`, or run it without mpirun"
        );
        Ok(())
    }

    /// The threads to use, or 0 for all cores. Ranks on one machine share its cores.
    pub fn threads(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        count_in("OMPI_COMM_WORLD_LOCAL_SIZE")
            .filter(|&ranks| ranks > 1)
            .map_or(0, |ranks| (cores() / ranks).max(1))
    }

    /// Reports an error, and ends every rank, since the others would wait for this one for ever.
    pub fn fail(&self, error: &anyhow::Error) -> ExitCode {
        // The exit status still tells of the failure if stderr cannot be written.
        let say = |prefix: &str| drop(writeln!(std::io::stderr(), "{prefix}: {}", spell_error(error)));
        #[cfg(feature = "mpi")]
        if let Some(mpi) = &self.mpi {
            say(&format!("error on rank {}", mpi.rank()));
            mpi.abort();
        }
        say("error");
        ExitCode::FAILURE
    }
}
