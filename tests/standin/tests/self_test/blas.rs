//! cuBLASLt.

use std::ptr::null_mut;

use cudarc::cublaslt::{CudaBlasLT, Matmul, MatmulConfig, result, sys::*};
use cudarc::driver::result::event;
use gpubridge_standin::Work;

use crate::Gpu;

const CONFIG: MatmulConfig = MatmulConfig {
    transa: true,
    transb: false,
    transc: false,
    m: 2,
    n: 3,
    k: 4,
    alpha: 1.5,
    lda: 4,
    ldb: 4,
    beta: 0.0,
    ldc: 2,
    stride_a: None,
    stride_b: None,
    stride_c: None,
    stride_bias: None,
    batch_size: None,
};

#[test]
#[ignore = "needs the stand-in"]
fn a_matmul_is_checked_and_logged() {
    let gpu = Gpu::open();
    let stream = gpu.context.new_stream().unwrap();
    let blas = CudaBlasLT::new(stream.clone()).unwrap();
    let a = stream.clone_htod(&[1f32; 8]).unwrap();
    let b = stream.clone_htod(&[2f32; 12]).unwrap();
    let mut c = stream.alloc_zeros::<f32>(6).unwrap();
    // SAFETY: the stand-in checks the operands' extents and touches none of them.
    let mut matmul = |config| unsafe { blas.matmul(config, &a, &b, &mut c, None, None) };

    matmul(CONFIG).unwrap();
    stream.synchronize().unwrap();
    let Work::Gemm(gemm) = gpu.standin.take_log().pop().unwrap().work else {
        panic!("the product ran last")
    };
    assert_eq!(
        (gemm.a.rows, gemm.a.columns, gemm.a.transposed),
        (4, 2, true)
    );
    assert_eq!(
        (gemm.d.rows, gemm.d.columns, gemm.alpha, gemm.algorithm),
        (2, 3, 1.5, 0)
    );

    let narrow = matmul(MatmulConfig { lda: 3, ..CONFIG }).unwrap_err();
    assert_eq!(narrow.0, cublasStatus_t::CUBLAS_STATUS_INVALID_VALUE);
    matmul(MatmulConfig { ldc: 3, ..CONFIG }).unwrap();
    gpu.expect_violation("matrix D");

    assert_eq!(stream.clone_dtoh(&b).unwrap(), [2.0; 12]);
    drop((a, b, c, blas));
    stream.synchronize().unwrap();
    assert_eq!(gpu.standin.live().allocations, 0);
}

#[test]
#[ignore = "needs the stand-in"]
fn events_tell_the_algorithms_apart() -> Result<(), Box<dyn std::error::Error>> {
    const WORKSPACE: usize = 4 << 20;
    let gpu = Gpu::open();
    let stream = gpu.stream();
    let [input, output, workspace] = [64, 64, WORKSPACE].map(|bytes| gpu.alloc(bytes) as *mut _);
    let (handle, preference) = (result::create_handle()?, result::create_matmul_pref()?);
    let float = cudaDataType::CUDA_R_32F;
    let layout = result::create_matrix_layout(float, 4, 4, 4)?;
    let operation = result::create_matmul_desc(cublasComputeType_t::CUBLAS_COMPUTE_32F, float)?;
    let limit = cublasLtMatmulPreferenceAttributes_t::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
    let (one, room) = (1f32, WORKSPACE);
    let one = (&raw const one).cast();
    let mut microseconds = Vec::new();
    // SAFETY: the handles and host pointers are live, and `found` has room for eight results.
    unsafe {
        let (mut found, mut count) = ([std::mem::zeroed(); 8], 0);
        result::set_matmul_pref_attribute(preference, limit, (&raw const room).cast(), 8)?;
        cublasLtMatmulAlgoGetHeuristic(
            handle,
            operation,
            layout,
            layout,
            layout,
            layout,
            preference,
            8,
            found.as_mut_ptr(),
            &mut count,
        )
        .result()?;
        for candidate in &found[..count as usize] {
            let run = |workspace, bytes| {
                result::matmul(
                    handle,
                    operation,
                    one,
                    one,
                    input,
                    layout,
                    input,
                    layout,
                    output,
                    layout,
                    output,
                    layout,
                    &candidate.algo,
                    workspace,
                    bytes,
                    stream.cast(),
                )
            };
            let start = gpu.record(stream);
            run(workspace, WORKSPACE)?;
            let end = gpu.record(stream);
            event::synchronize(end)?;
            microseconds.push((event::elapsed(start, end)? * 1000.0).round());
            assert_eq!(run(null_mut(), 0).is_ok(), candidate.workspaceSize == 0);
        }
    }
    assert_eq!(microseconds, [15.0, 10.0, 5.0, 20.0]);
    Ok(())
}
