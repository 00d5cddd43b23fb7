//! Shows that the stand-in defers, rejects and reports, using cudarc as an independent client.

mod blas;
mod control;
mod ordering;
mod rules;

use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::{CudaContext, sys::*};
use gpubridge_standin::Standin;

/// Calls the driver and gives its status.
macro_rules! status {
    ($call:expr) => {
        // SAFETY: the stand-in checks handles and device addresses, and host pointers are live.
        unsafe { $call }
    };
}

/// Calls the driver, which must succeed.
macro_rules! ok {
    ($call:expr) => {
        assert_eq!(crate::status!($call), CUresult::CUDA_SUCCESS)
    };
}
pub(crate) use {ok, status};

const PTX: &str = ".version 8.0\n.target sm_75\n.address_size 64\n\
    .visible .entry touch(.param .u64 data, .param .u32 count) { ret; }\0";

/// Device 0, for one test at a time. Releasing its context frees all that the test made.
struct Gpu {
    standin: Standin,
    context: Arc<CudaContext>,
    _turn: MutexGuard<'static, ()>,
}

impl Gpu {
    fn open() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let standin = Standin::get().expect("run this under scripts/with-standin");
        standin.take_log();
        let context = CudaContext::new(0).unwrap();
        Self {
            standin,
            context,
            _turn,
        }
    }

    fn stream(&self) -> CUstream {
        let mut stream = null_mut();
        ok!(cuStreamCreate(
            &mut stream,
            CUstream_flags::CU_STREAM_NON_BLOCKING as u32
        ));
        stream
    }

    fn record(&self, stream: CUstream) -> CUevent {
        let mut event = null_mut();
        ok!(cuEventCreate(&mut event, 0));
        ok!(cuEventRecord(event, stream));
        event
    }

    fn alloc(&self, bytes: usize) -> CUdeviceptr {
        let mut address = 0;
        ok!(cuMemAlloc_v2(&mut address, bytes));
        address
    }

    fn read<const N: usize>(&self, address: CUdeviceptr, stream: CUstream) -> [u8; N] {
        let mut bytes = [0; N];
        ok!(cuMemcpyAsync(bytes.as_mut_ptr() as u64, address, N, stream));
        bytes
    }

    fn kernel(&self) -> (CUmodule, CUfunction) {
        let (mut module, mut function) = (null_mut(), null_mut());
        ok!(cuModuleLoadData(&mut module, PTX.as_ptr().cast()));
        ok!(cuModuleGetFunction(
            &mut function,
            module,
            c"touch".as_ptr()
        ));
        (module, function)
    }

    fn begin_capture(&self, stream: CUstream) {
        ok!(cuStreamBeginCapture_v2(
            stream,
            CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED
        ));
    }

    #[track_caller]
    fn expect_violation(&self, text: &str) {
        let violations = self.standin.take_violations();
        assert!(
            matches!(&violations[..], [only] if only.contains(text)),
            "{violations:?}"
        );
    }
}

fn launch(
    kernel: CUfunction,
    threads: u32,
    shared: u32,
    stream: CUstream,
    mut data: u64,
) -> CUresult {
    let mut count = 7u32;
    let mut arguments = [(&raw mut data).cast(), (&raw mut count).cast()];
    let arguments = arguments.as_mut_ptr();
    status!(cuLaunchKernel(
        kernel,
        3,
        1,
        1,
        threads,
        1,
        1,
        shared,
        stream,
        arguments,
        null_mut()
    ))
}
