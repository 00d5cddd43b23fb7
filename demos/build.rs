//! Lets the binaries find the shared libraries that gpubridge links.

fn main() {
    gpubridge_build::emit_rpaths();
}
