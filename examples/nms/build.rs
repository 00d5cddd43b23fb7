//! Compiles the plugin for the host and for each GPU platform that is turned on.

fn main() -> Result<(), gpubridge_build::Error> {
    gpubridge_build::Build::new()
        .file("plugins/nms.cu")
        .compile("nms")
}
