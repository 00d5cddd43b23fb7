//! The one line in build.rs is all that the program needs.

use std::process::Command;

const PROGRAM: &str = env!("CARGO_BIN_EXE_torch-classify");

fn output_of(command: &mut Command) -> String {
    let output = command
        .env_remove("LD_LIBRARY_PATH")
        .current_dir("/")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn it_runs_directly() {
    let printed = output_of(Command::new(PROGRAM).arg("host"));
    assert_eq!(printed, "host: [2, 0] at [0.84, 0.79]\n");
}

#[test]
fn the_cuda_half_is_loaded_if_there_is_one() {
    let loaded = output_of(Command::new(PROGRAM).env("LD_TRACE_LOADED_OBJECTS", "1"));
    let mut words = loaded.split_whitespace();
    let cpu = words
        .find(|word| word.ends_with("/libtorch_cpu.so"))
        .unwrap();
    let cuda = cpu.replace("libtorch_cpu.so", "libtorch_cuda.so");
    assert_eq!(loaded.contains(&cuda), std::fs::exists(&cuda).unwrap());
}
