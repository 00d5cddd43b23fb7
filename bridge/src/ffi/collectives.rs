//! The bridge to libraries of collectives. cpp/core/collectives.h documents it.

use super::thread_safe;

pub use bridge::*;

#[cxx::bridge(namespace = "gpubridge::core")]
#[allow(clippy::missing_safety_doc)]
mod bridge {
    enum CollectiveKind {
        Broadcast,
        AllGather,
        AllToAll,
        AllReduce,
        ReduceScatter,
    }

    struct Collective {
        kind: CollectiveKind,
        from: usize,
        to: usize,
        /// The elements in one rank's part, or in the whole for a collective in place.
        len: usize,
        /// Their size.
        bytes: usize,
        dtype: u32,
        /// A `gpubridge_shmem_reduction`.
        reduction: u32,
        root: i32,
    }

    unsafe extern "C++" {
        include!("core/collectives.h");

        type Executor = crate::ffi::Executor;
        type Stream = crate::ffi::Stream;

        type CollectivesProvider;
        unsafe fn create_collectives_provider(
            platform: &str,
            name: &str,
            executor: &Executor,
        ) -> Result<UniquePtr<CollectivesProvider>>;
        fn make_id(self: &CollectivesProvider) -> Result<Vec<u8>>;
        fn has_preset_id(self: &CollectivesProvider) -> bool;
        fn setting_for_safe_graphs(self: &CollectivesProvider) -> String;
        fn join(
            self: &CollectivesProvider,
            id: &[u8],
            rank: u32,
            size: u32,
        ) -> Result<UniquePtr<Communicator>>;

        type Communicator;
        unsafe fn is_ready(self: &Communicator) -> Result<bool>;
        unsafe fn submit(self: &Communicator, stream: &Stream, request: &Collective) -> Result<()>;
        unsafe fn flush(self: &Communicator) -> Result<()>;
        unsafe fn abort(self: &Communicator);
    }
}

thread_safe!(Communicator);
