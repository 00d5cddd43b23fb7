//! The log of executed work.

use std::ffi::{c_char, c_void};

/// One piece of work that has run.
#[derive(Clone, Debug, PartialEq)]
pub struct Executed {
    /// The ordinal of the stream's device.
    pub device: i32,
    /// The native stream. The legacy stream is 1.
    pub stream: u64,
    /// Whether a graph launch queued it.
    pub from_graph: bool,
    /// What it was.
    pub work: Work,
}

/// The kinds of work that are logged.
#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    /// A copy in any direction.
    Copy {
        /// The address written.
        destination: u64,
        /// The address read.
        source: u64,
        /// The length.
        bytes: u64,
    },
    /// A memset.
    Fill {
        /// The first address written.
        destination: u64,
        /// The bytes written, in all rows together.
        bytes: u64,
    },
    /// A kernel launch.
    Kernel(Kernel),
    /// A cuBLAS or cuBLASLt matrix product.
    Gemm(Box<Gemm>),
}

/// A kernel launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// The symbol, mangled unless it is `extern "C"`.
    pub name: String,
    /// Blocks in the grid.
    pub grid: [u32; 3],
    /// Threads in a block.
    pub block: [u32; 3],
    /// Dynamic shared memory.
    pub shared_bytes: u64,
    /// Up to eight bytes of each argument. Empty if all the module's code is compressed.
    pub arguments: Vec<u64>,
}

/// A matrix as the library was told of it: its stored shape, before any transpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Matrix {
    /// The first element.
    pub address: u64,
    /// Stored rows.
    pub rows: u64,
    /// Stored columns.
    pub columns: u64,
    /// In elements.
    pub leading_dimension: i64,
    /// In elements.
    pub batch_stride: i64,
    /// Matrices in the batch.
    pub batch_count: i32,
    /// A `cudaDataType`.
    pub data_type: i32,
    /// False for BLAS's usual column-major order.
    pub row_major: bool,
    /// Whether the product uses its transpose.
    pub transposed: bool,
}

/// `d = epilogue(alpha * a * b + beta * c)`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Gemm {
    /// The left factor.
    pub a: Matrix,
    /// The right factor.
    pub b: Matrix,
    /// The addend.
    pub c: Matrix,
    /// The result.
    pub d: Matrix,
    /// NaN if it is on the device.
    pub alpha: f64,
    /// NaN if it is on the device.
    pub beta: f64,
    /// The bias's address, or zero.
    pub bias: u64,
    /// The workspace's address, or zero.
    pub workspace: u64,
    /// The workspace's size.
    pub workspace_bytes: u64,
    /// A `cublasComputeType_t`.
    pub compute_type: i32,
    /// A `cublasLtEpilogue_t`, or zero from cuBLAS.
    pub epilogue: u32,
    /// The algorithm's number in the README's table, or -1 from cuBLAS.
    pub algorithm: i32,
}

/// `StandinWork` of `core/control.h`.
#[repr(C)]
pub(crate) struct RawWork {
    kind: i32,
    device: i32,
    stream: u64,
    from_graph: bool,
    destination: u64,
    source: u64,
    bytes: u64,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u64,
    gemm: Gemm,
}

/// # Safety
/// `sink` is a `Vec<Executed>`, `kernel` is a C string, and `arguments` has `count` elements.
pub(crate) unsafe extern "C" fn visit(
    sink: *mut c_void,
    raw: &RawWork,
    kernel: *const c_char,
    arguments: *const u64,
    count: u64,
) {
    let RawWork {
        device,
        stream,
        from_graph,
        destination,
        source,
        bytes,
        ..
    } = *raw;
    let work = match raw.kind {
        0 => Work::Copy {
            destination,
            source,
            bytes,
        },
        1 => Work::Fill { destination, bytes },
        2 => Work::Kernel(Kernel {
            // SAFETY: the caller's promise.
            name: unsafe { crate::text(kernel) },
            grid: raw.grid,
            block: raw.block,
            shared_bytes: raw.shared_bytes,
            // SAFETY: the caller's promise.
            arguments: (0..count as usize)
                .map(|i| unsafe { *arguments.add(i) })
                .collect(),
        }),
        3 => Work::Gemm(Box::new(raw.gemm)),
        kind => unreachable!("core/control.h has no kind {kind}"),
    };
    // SAFETY: the caller's promise.
    let entries = unsafe { &mut *sink.cast::<Vec<Executed>>() };
    entries.push(Executed {
        device,
        stream,
        from_graph,
        work,
    });
}
