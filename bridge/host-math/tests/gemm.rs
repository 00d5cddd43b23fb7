//! Products against plain `f64` loops.

use fastrand::Rng;
use gpubridge_host_math::{Activation, Gemm, Scalar, gemm, variants};
use half::{bf16, f16};
use num_traits::{AsPrimitive, Float};

const ACTIVATIONS: [Activation; 4] = [
    Activation::Identity,
    Activation::Relu,
    Activation::Gelu,
    Activation::GeluTanh,
];

trait Stored: Float + AsPrimitive<f64> {
    const SCALAR: Scalar;
    /// The precision of the sums.
    const SUM_EPSILON: f64 = f32::EPSILON as f64;

    fn of(value: f64) -> Self {
        Self::from(value).unwrap()
    }
}

impl Stored for f16 {
    const SCALAR: Scalar = Scalar::F16;
}
impl Stored for bf16 {
    const SCALAR: Scalar = Scalar::Bf16;
}
impl Stored for f32 {
    const SCALAR: Scalar = Scalar::F32;
}
impl Stored for f64 {
    const SCALAR: Scalar = Scalar::F64;
    const SUM_EPSILON: f64 = f64::EPSILON;
}

macro_rules! for_every_type {
    ($($test:ident),*) => {$(
        mod $test {
            #[test] fn f16() { super::$test::<half::f16>() }
            #[test] fn bf16() { super::$test::<half::bf16>() }
            #[test] fn f32() { super::$test::<f32>() }
            #[test] fn f64() { super::$test::<f64>() }
        }
    )*};
}

for_every_type!(
    small_shapes,
    shapes_beyond_one_tile,
    nan_reaches_its_row_and_column
);

fn plain<T: Stored>(m: usize, n: usize, k: usize) -> Gemm {
    Gemm {
        scalar: T::SCALAR,
        m,
        n,
        k,
        batch: 1,
        transpose_a: false,
        transpose_b: false,
        leading: [k, n, n],
        stride: [0; 3],
        alpha: 1.0,
        beta: 0.0,
        activation: Activation::Identity,
    }
}

/// The stored rows and columns of A, B and C.
fn stored_shapes(g: &Gemm) -> [(usize, usize); 3] {
    [
        if g.transpose_a {
            (g.k, g.m)
        } else {
            (g.m, g.k)
        },
        if g.transpose_b {
            (g.n, g.k)
        } else {
            (g.k, g.n)
        },
        (g.m, g.n),
    ]
}

/// Where each element of an operand lies, in storage order.
fn positions(g: &Gemm, operand: usize) -> impl Iterator<Item = usize> {
    let (rows, columns) = stored_shapes(g)[operand];
    let (leading, stride) = (g.leading[operand], g.stride[operand]);
    (0..g.batch * rows).flat_map(move |row| {
        let start = row / rows * stride + row % rows * leading;
        start..start + columns
    })
}

fn run<T: Stored>(g: &Gemm, variant: usize, a: &[T], b: &[T], c: &mut [T], bias: Option<&[T]>) {
    for (operand, length) in [a.len(), b.len(), c.len()].into_iter().enumerate() {
        assert!(positions(g, operand).all(|position| position < length));
    }
    assert!(bias.is_none_or(|bias| bias.len() == g.n));
    let bias = bias.map_or(std::ptr::null(), <[T]>::as_ptr);
    // SAFETY: the slices are distinct, and their lengths were checked above.
    unsafe {
        gemm(
            g,
            variant,
            a.as_ptr().cast(),
            b.as_ptr().cast(),
            c.as_mut_ptr().cast(),
            bias.cast(),
        )
    }
}

fn activate(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::Identity => x,
        Activation::Relu => x.max(0.0),
        Activation::Gelu => x / 2.0 * libm::erfc(-x / 2f64.sqrt()),
        Activation::GeluTanh => {
            let u = std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3));
            x / (1.0 + (-2.0 * u).exp())
        }
    }
}

/// Checks every variant of one shape, with the other settings drawn at random.
fn check<T: Stored>(rng: &mut Rng, [m, n, k, batch]: [usize; 4], transposes: [bool; 2]) {
    let mut g = Gemm {
        batch,
        transpose_a: transposes[0],
        transpose_b: transposes[1],
        alpha: rng.choice([1.0, 1.0, -0.75, 0.1, 0.0]).unwrap(),
        beta: rng.choice([0.0, 0.0, 1.0, -0.3]).unwrap(),
        activation: rng.choice(ACTIVATIONS).unwrap(),
        ..plain::<T>(m, n, k)
    };
    for (operand, (rows, columns)) in stored_shapes(&g).into_iter().enumerate() {
        g.leading[operand] = columns + rng.choice([0, 0, 1, 13]).unwrap();
        let shared = operand < 2 && rng.u8(..4) == 0;
        g.stride[operand] = if shared {
            0
        } else {
            rows * g.leading[operand] + rng.usize(..3)
        };
    }

    // Padding is NaN in A and B, where reading it would show, and a marker in C.
    let marker = T::of(-77.0);
    let has_bias = rng.bool();
    let mut random = || T::of(rng.f64() * 2.0 - 1.0);
    let [a, b, old_c] = [(0, T::nan()), (1, T::nan()), (2, marker)].map(|(operand, padding)| {
        let mut values = vec![padding; positions(&g, operand).max().unwrap() + 65];
        let unread = operand == 2 && g.beta == 0.0;
        positions(&g, operand).for_each(|at| values[at] = if unread { T::nan() } else { random() });
        values
    });
    let bias: Option<Vec<T>> = has_bias.then(|| (0..n).map(|_| random()).collect());

    let element = |values: &[T], operand: usize, matrix: usize, row: usize, column: usize| -> f64 {
        let (row, column) = if transposes[operand] {
            (column, row)
        } else {
            (row, column)
        };
        values[matrix * g.stride[operand] + row * g.leading[operand] + column].as_()
    };
    let mut expected = vec![(marker.as_(), 0.0); old_c.len()];
    for (index, at) in positions(&g, 2).enumerate() {
        let (matrix, i, j) = (index / (m * n), index / n % m, index % n);
        let terms = (0..k)
            .map(|p| g.alpha * element(&a, 0, matrix, i, p) * element(&b, 1, matrix, p, j))
            .chain((g.beta != 0.0).then(|| g.beta * old_c[at].as_()))
            .chain(bias.as_ref().map(|bias| bias[j].as_()));
        let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), term| {
            (sum + term, size + term.abs())
        });
        let value = activate(g.activation, sum);
        let one_rounding =
            T::epsilon().as_() / 2.0 * value.abs().max(T::min_positive_value().as_());
        expected[at] = (value, one_rounding + 8.0 * T::SUM_EPSILON * size);
    }

    // The last variant is out of range, which means the default.
    for variant in 0..=variants(&g) {
        let mut c = old_c.clone();
        run(&g, variant, &a, &b, &mut c, bias.as_deref());
        for (at, (got, &(want, tolerance))) in c.iter().zip(&expected).enumerate() {
            let got: f64 = got.as_();
            assert!(
                (got - want).abs() <= tolerance,
                "C[{at}] is {got}, not {want}, in variant {variant} of {g:?}"
            );
        }
    }
}

fn small_shapes<T: Stored>() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..250 {
        let [m, n, k] = [(); 3].map(|()| {
            let most = rng.choice([1, 4, 20, 100]).unwrap();
            rng.usize(1..=most)
        });
        let (shape, transposes) = ([m, n, k, rng.usize(1..4)], [rng.bool(), rng.bool()]);
        check::<T>(&mut rng, shape, transposes);
    }
}

fn shapes_beyond_one_tile<T: Stored>() {
    let mut rng = Rng::with_seed(2);
    let shapes = [
        [53, 70, 530, 1],
        [50, 530, 19, 1],
        [2100, 257, 1, 1],
        [1, 4200, 70, 1],
        [4200, 1, 70, 2],
        [5, 70, 2100, 1],
        [70, 3, 2100, 1],
        [1, 1, 70_000, 1],
        [7, 9, 8, 700],
    ];
    for shape in shapes {
        for transposes in [[false, false], [false, true], [true, false], [true, true]] {
            check::<T>(&mut rng, shape, transposes);
        }
    }
}

fn nan_reaches_its_row_and_column<T: Stored>() {
    let (m, n, k) = (9, 70, 5);
    let (mut a, mut b) = (vec![T::one(); m * k], vec![-T::one(); k * n]);
    (a[2 * k], b[n + 66]) = (T::nan(), T::nan());
    for activation in ACTIVATIONS {
        let mut c = vec![T::zero(); m * n];
        run(
            &Gemm {
                activation,
                ..plain::<T>(m, n, k)
            },
            0,
            &a,
            &b,
            &mut c,
            None,
        );
        for (at, value) in c.iter().enumerate() {
            assert_eq!(
                value.is_nan(),
                at / n == 2 || at % n == 66,
                "C[{at}], {activation:?}"
            );
        }
    }
}

#[test]
fn half_sums_may_exceed_the_half_range_on_the_way() {
    let k = 10_000;
    let a: Vec<_> = (0..k)
        .map(|p| f16::of(if p < k / 2 { 100.0 } else { -100.0 }))
        .collect();
    let mut c = [f16::NAN];
    run(
        &plain::<f16>(1, 1, k),
        0,
        &a,
        &vec![f16::ONE; k],
        &mut c,
        Some(&[f16::ONE]),
    );
    assert_eq!(c, [f16::ONE]);
}

/// Multiplying by one must keep subnormals, infinities and NaNs.
fn every_value_survives<T: Stored>(from_bits: fn(u16) -> T) {
    let x: Vec<T> = (0..=u16::MAX).map(from_bits).collect();
    let mut y = vec![T::zero(); x.len()];
    run(&plain::<T>(1, x.len(), 1), 0, &[T::one()], &x, &mut y, None);
    for (bits, (x, y)) in x.into_iter().zip(y).enumerate() {
        assert!(x == y || (x.is_nan() && y.is_nan()), "{bits:#06x}");
    }
}

#[test]
fn every_half_value_survives() {
    every_value_survives(f16::from_bits);
    every_value_survives(bf16::from_bits);
}

/// Relative error, far into the negative tail, where `1 + erf` and `1 + tanh` would give zero.
fn gelu_is_accurate<T: Stored>(reach: f64) {
    let extremes = [
        T::min_positive_value(),
        T::max_value(),
        T::min_value(),
        T::infinity(),
    ];
    let sweep = (-20_000..=20_000).map(|step| T::of(f64::from(step) / 20_000.0 * reach));
    let x: Vec<T> = sweep.chain(extremes).collect();
    for activation in [Activation::Gelu, Activation::GeluTanh] {
        let mut y = vec![T::nan(); x.len()];
        run(
            &Gemm {
                activation,
                ..plain::<T>(1, x.len(), 1)
            },
            0,
            &[T::one()],
            &x,
            &mut y,
            None,
        );
        for (x, y) in x.iter().zip(y) {
            let (x, got): (f64, f64) = (x.as_(), y.as_());
            let want = activate(activation, x);
            // In the tail, rounding the argument of erfc or exp costs this many roundings more.
            let tail = -x.clamp(-reach, 0.0);
            let magnified = match activation {
                Activation::Gelu => tail * tail * f64::EPSILON,
                _ => (3.0 * tail + 0.2 * tail.powi(3)) * T::SUM_EPSILON,
            };
            let flushed = reach * T::min_positive_value().as_();
            let tolerance = want.abs() * (4.0 * T::SUM_EPSILON + magnified) + flushed;
            assert!(
                got == want || (got - want).abs() < tolerance,
                "{activation:?}({x}) is {got:e}, not {want:e}"
            );
        }
    }
}

#[test]
fn gelu_is_accurate_in_f32() {
    gelu_is_accurate::<f32>(15.0);
}

#[test]
fn gelu_is_accurate_in_f64() {
    gelu_is_accurate::<f64>(42.0);
}
