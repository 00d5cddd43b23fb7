//! Lets the program find libtorch.

fn main() {
    gpubridge_build::emit_rpaths();
}
