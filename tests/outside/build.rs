// build.rs
#[rustfmt::skip]
fn main() -> Result<(), gpubridge_build::Error> {
    gpubridge_build::Build::new().file("plugins/scale.cu").compile("plugins")
}
