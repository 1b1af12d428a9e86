//! Collectives over MPI.

use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::environment::Universe;
use mpi::traits::{Communicator, CommunicatorCollectives};

use super::Cluster;

/// The most values in one all-reduce, which bounds the copy that it needs.
const MOST_SUMMED: usize = 1 << 24;

/// All the ranks of an MPI job. Dropping it finalises MPI.
///
/// An error that only one rank meets leaves the others waiting, so report it and call [`Mpi::abort`].
pub struct Mpi(Universe);

impl Mpi {
    /// Joins the job. It is `None` if MPI has been initialised before.
    pub fn initialize() -> Option<Self> {
        // Worker threads compute, and only the calling thread communicates.
        mpi::initialize_with_threading(mpi::Threading::Funneled).map(|(universe, _)| Self(universe))
    }

    /// Ends every rank at once, with a failure status.
    pub fn abort(&self) -> ! {
        self.0.world().abort(1)
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        // Finalising would wait for ranks that are themselves waiting for this one.
        if std::thread::panicking() {
            self.abort();
        }
    }
}

impl Cluster for Mpi {
    fn rank(&self) -> usize {
        self.0.world().rank() as usize
    }

    fn size(&self) -> usize {
        self.0.world().size() as usize
    }

    fn sum(&self, values: &mut [f64]) {
        for part in values.chunks_mut(MOST_SUMMED) {
            let own = part.to_vec();
            self.0.world().all_reduce_into(&own[..], part, SystemOperation::sum());
        }
    }

    fn gather_bytes(&self, bytes: Vec<u8>) -> Vec<Vec<u8>> {
        let (world, mut counts) = (self.0.world(), vec![0i32; self.size()]);
        world.all_gather_into(&i32::try_from(bytes.len()).expect("a message under 2 GB"), &mut counts[..]);
        let starts: Vec<i32> = (0..counts.len()).map(|rank| counts[..rank].iter().sum()).collect();
        let mut all = vec![0u8; counts.iter().map(|&count| count as usize).sum()];
        world.all_gather_varcount_into(
            &bytes[..],
            &mut PartitionMut::new(&mut all[..], &counts[..], &starts[..]),
        );
        starts
            .iter()
            .zip(&counts)
            .map(|(&start, &count)| all[start as usize..][..count as usize].to_vec())
            .collect()
    }
}
