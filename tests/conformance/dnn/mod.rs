//! Layers, against loops in f64 on seeded random shapes.

mod arguments;
mod attention;
mod convolution;
#[cfg(feature = "cudnn")]
mod cudnn;
mod driver;
mod pool;
mod rows;
mod trial;
mod tuning;

use gpubridge_tests::Case;

pub fn cases() -> Vec<Case> {
    let numeric = [
        attention::cases(),
        convolution::cases(),
        pool::cases(),
        rows::cases(),
    ];
    let numeric = numeric.concat().into_iter().flat_map(|case| {
        let kernels = case.clone().only("host").env("GPUBRIDGE_HOST_KERNELS", "1");
        let wide = kernels.clone().env("GPUBRIDGE_HOST_WARP_SIZE", "64");
        [case.computes(), kernels, wide]
    });
    let others = [
        arguments::cases(),
        #[cfg(feature = "cudnn")]
        cudnn::cases(),
        driver::cases(),
        tuning::cases(),
    ];
    numeric.chain(others.concat()).collect()
}
