//! Where `-o` may point.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Demo, GEMM, npy_f32, parse_npy};

/// Runs a script in which `square` multiplies a.npy, which holds 3, by itself.
fn run(script: &str) -> Demo {
    let script = format!(r#"square() {{ "$GEMM" a.npy a.npy "$@"; }}; {script}"#);
    let mut demo = Demo::script(&script).file("a.npy", npy_f32("1, 1", &[3.]));
    demo.succeed();
    demo
}

fn assert_product(demo: &Demo, name: &str) {
    assert_eq!(parse_npy(&demo.read(name)).1, [9.]);
}

#[test]
fn an_input_is_replaced_and_keeps_its_mode() {
    let demo = run("chmod 640 a.npy; square -o a.npy");
    assert_product(&demo, "a.npy");
    let mode = fs::metadata(demo.path("a.npy"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o640);
}

#[test]
fn a_link_is_followed_even_if_it_dangles() {
    for target in ["a.npy", "new.npy"] {
        let demo = run(&format!(
            "mkdir d; ln -s ../{target} d/link; square -o d/link"
        ));
        assert!(demo.path("d/link").is_symlink());
        assert_product(&demo, target);
    }
}

#[test]
fn standard_output_gets_only_the_matrix() {
    for destination in [
        "- > c.npy",
        "/dev/stdout > c.npy",
        "/dev/stdout | cat > c.npy",
    ] {
        let demo = run(&format!("square --json 2> report -o {destination}"));
        assert_product(&demo, "c.npy");
        assert!(demo.read("report").starts_with(b"{\"device\""));
    }
}

#[test]
fn discarding_everything_is_silent() {
    let demo = run("square -o /dev/null > /dev/null 2> errors");
    assert_eq!(demo.read("errors"), b"");
}

#[test]
fn descriptors_and_named_pipes_are_written_in_place() {
    assert_product(
        &run("exec 3> c.npy; ln c.npy same.npy; square -o /dev/fd/3"),
        "same.npy",
    );
    assert_product(
        &run("mkfifo p; square -o p & cat p > c.npy; wait; test -p p"),
        "c.npy",
    );
}

#[test]
fn a_write_that_fails_midway_leaves_the_old_file() {
    let mut demo = Demo::script(r#"trap '' XFSZ; ulimit -f 8; "$GEMM" --shape 99x99x1 -o c.npy"#)
        .file("c.npy", "precious");
    demo.fail(&["writing c.npy", "too large"]);
    assert_eq!(demo.read("c.npy"), b"precious");
}

#[test]
fn what_cannot_be_written_is_named() {
    for (arguments, cause) in [
        ("-o absent/c.npy", "writing absent/c.npy"),
        ("-o absent/", "no such folder"),
        ("-o .", "directory"),
        ("-o /dev/full", "No space"),
        ("-o c.npy --dtype bf16", "no type for bf16"),
    ] {
        Demo::new(GEMM, &format!("--shape 2x2x2 {arguments}")).fail(&[cause]);
    }
}
