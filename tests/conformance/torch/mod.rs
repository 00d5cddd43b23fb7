//! libtorch's operators and models, and its Gloo.

mod gloo;
mod memory;
mod models;
mod operators;

use gpubridge::torch::{Args, Operator, Value};
use gpubridge::{Buffer, Element, Result, Stream, Tensor};
use gpubridge_tests::{Case, read};

pub fn cases() -> Vec<Case> {
    let anywhere = [memory::cases(), models::cases(), operators::cases()].concat();
    let on = |platform| {
        anywhere
            .iter()
            .map(move |case| case.clone().computes().only(platform))
    };
    let specific = [gloo::cases(), memory::host_cases(), models::cuda_cases()].concat();
    on("host").chain(on("cuda")).chain(specific).collect()
}

fn call(stream: &Stream, name: &str, args: impl Args) -> Result<Value> {
    // SAFETY: the cases name only operators that check their arguments and keep to their schemas.
    unsafe { Operator::find(name)?.call(stream, args) }
}

/// The elements of a result that is row-major.
fn elements<T: Element>(stream: &Stream, value: Value) -> Result<Vec<T>> {
    read(stream, value.into_tensor()?.storage())
}

/// `[[1, 2, 3], [4, 5, 6]]`.
fn matrix(stream: &Stream) -> Result<Tensor<Buffer<f32>>> {
    Tensor::new(stream.upload(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?, [2, 3])
}

/// Loads plugins/torch/extension.cc, which is carried inside so that the program is one file.
fn load_extension() {
    static LOADED: std::sync::Once = std::sync::Once::new();
    LOADED.call_once(|| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let image = include_bytes!(concat!(env!("OUT_DIR"), "/libtorch_extension.so"));
        std::fs::write(&file, image).unwrap();
        // SAFETY: it is our own, and is loaded once.
        unsafe { gpubridge::torch::load_library(&file) }.unwrap();
    });
}
