use crate::support::{Demo, GEMM, npy, npy_f32, parse_npy};

fn product(a: &[u8], b: &[u8]) -> Demo {
    Demo::new(GEMM, "a.npy b.npy -o c.npy")
        .file("a.npy", a)
        .file("b.npy", b)
        .file("c.npy", "precious")
}

fn multiply(a: &[u8], b: &[u8]) -> (Vec<usize>, Vec<f64>) {
    let mut demo = product(a, b);
    assert_eq!(demo.json()["verified"], true);
    parse_npy(&demo.read("c.npy"))
}

fn refuse(a: &[u8], b: &[u8], words: &[&str]) {
    let mut demo = product(a, b);
    demo.fail(words);
    assert_eq!(demo.read("c.npy"), b"precious");
}

#[test]
fn reads_every_type_order_byte_order_and_version() {
    let stored = |is_fortran| match is_fortran {
        false => [1., 2., 3., 4., 5., 6.],
        true => [1., 4., 2., 5., 3., 6.],
    };
    for (version, code) in [(1, "f2"), (2, "f4"), (3, "f8")] {
        for (a_is_fortran, b_is_fortran) in
            [(false, false), (false, true), (true, false), (true, true)]
        {
            let a = npy(
                version,
                &format!("<{code}"),
                a_is_fortran,
                "2, 3",
                &stored(a_is_fortran),
            );
            // A's transpose, which is A's memory in the other order.
            let b = npy(
                version,
                &format!(">{code}"),
                b_is_fortran,
                "3, 2",
                &stored(!b_is_fortran),
            );
            assert_eq!(multiply(&a, &b), (vec![2, 2], vec![14., 32., 32., 77.]));
        }
    }
}

#[test]
fn empty_matrices_multiply() {
    let empty = |shape| npy_f32(shape, &[]);
    assert_eq!(
        multiply(&empty("2, 0"), &empty("0, 3")),
        (vec![2, 3], vec![0.; 6])
    );
    assert_eq!(
        multiply(&empty("0, 1"), &npy_f32("1, 1", &[1.])),
        (vec![0, 1], vec![])
    );
    let tall = empty("4611686018427387904, 0");
    assert_eq!(multiply(&tall, &empty("0, 0")), (vec![1 << 62, 0], vec![]));
}

#[test]
fn nan_infinity_and_overflow_are_no_false_alarms() {
    let a = npy(1, "<f2", false, "3, 1", &[f64::NAN, f64::INFINITY, 300.]);
    let (_, c) = multiply(&a, &npy(1, "<f2", false, "1, 2", &[0., -300.]));
    assert_eq!(format!("{c:?}"), "[NaN, NaN, NaN, -inf, 0.0, -inf]");
}

#[test]
fn a_bad_file_is_named_with_its_fault() {
    let good = npy_f32("2, 2", &[1.; 4]);
    for (bad, cause) in [
        (npy(1, "<i4", false, "2, 2", &[1.; 4]), "'<i4'"),
        (npy_f32("4,", &[1.; 4]), "two dimensions"),
        (npy_f32("1, 2, 2", &[1.; 4]), "two dimensions"),
        (npy_f32("3, 3", &[1.; 9]), "as many columns"),
        (npy(1, "<f8", false, "2, 2", &[1.; 4]), "types differ"),
        (good[..good.len() - 1].to_vec(), "cut off"),
        (good[..20].to_vec(), "cut off"),
        (
            npy_f32("18446744073709551615, 18446744073709551615", &[1.]),
            "cut off",
        ),
        (npy_f32("-2, 2", &[]), "damaged"),
        (npy_f32("2, 2]", &[]), "damaged"),
        (npy(9, "<f4", false, "2, 2", &[1.; 4]), "version"),
        (b"PK\x03\x04".to_vec(), ".npz"),
        (b"1 2\n3 4\n".to_vec(), "not a .npy file"),
        (Vec::new(), "empty"),
    ] {
        refuse(&bad, &good, &["a.npy", cause]);
        refuse(&good, &bad, &["b.npy", cause]);
    }
    Demo::new(GEMM, "a.npy b.npy").fail(&["a.npy", "No such file"]);
}

#[test]
fn a_pipe_is_read_and_found_short() {
    let a = npy_f32("1, 1", &[3.]);
    let piped = |input: &[u8]| {
        Demo::script(r#"cat input | "$GEMM" /dev/stdin a.npy -o c.npy"#)
            .file("input", input)
            .file("a.npy", &a)
    };
    let mut whole = piped(&a);
    whole.succeed();
    assert_eq!(parse_npy(&whole.read("c.npy")).1, [9.]);
    piped(&a[..a.len() - 1]).fail(&["/dev/stdin", "cut off"]);
    piped(&npy_f32("1000000000000000, 1", &[])).fail(&["/dev/stdin", "memory"]);
}

#[test]
fn random_products_verify_in_every_type() {
    for dtype in ["f16", "bf16", "f32", "f64"] {
        let report = Demo::new(
            GEMM,
            &format!("--device host --shape 70x33x129 --dtype {dtype}"),
        )
        .json();
        assert_eq!(report["device"], "host");
        assert_eq!(report["dtype"], dtype);
        assert_eq!(report["verified"], true);
        assert_eq!(report["checked_entries"], 64 * 33);
        assert!(report["max_relative_error"].as_f64().unwrap() < 0.01);
        assert!(report["gflops"].as_f64().unwrap() > 0.0);
    }
}

#[test]
fn a_product_too_large_for_memory_is_refused() {
    Demo::new(GEMM, "--shape 9000000x9000000x1").fail(&["TiB of memory"]);
    Demo::new(GEMM, &format!("--shape {0}x{0}x{0}", usize::MAX)).fail(&["memory"]);
    let (a, b) = (npy_f32("4294967296, 0", &[]), npy_f32("0, 4294967296", &[]));
    refuse(&a, &b, &["a.npy", "b.npy", "memory"]);
}
