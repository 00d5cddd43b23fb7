//! Compiles the demos' C++ ops, and lets the binaries find the shared libraries that gpubridge links.

fn main() -> Result<(), gpubridge_build::Error> {
    gpubridge_build::emit_rpaths();
    gpubridge_build::Build::new()
        .file("plugins/infer/bert_embed.cu")
        .file("plugins/infer/bert_pool.cu")
        .file("plugins/infer/normalize_pixels.cu")
        .file("plugins/shmem/ring.cu")
        .compile("demos")
}
