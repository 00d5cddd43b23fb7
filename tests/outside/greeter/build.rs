fn main() -> Result<(), gpubridge_build::Error> {
    gpubridge_build::Build::new()
        .file("greet.cu")
        .compile("greeter")
}
