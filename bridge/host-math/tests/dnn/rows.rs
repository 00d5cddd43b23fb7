//! Softmax and norms.

use std::ptr;

use fastrand::Rng;
use gpubridge_host_math::dnn::{self, Norm, NormOperands, Rows};

use crate::{Stored, assert_close, or_null, or_zero, plain_softmax, random, unwritten};

for_every_type!(softmax, norms);

fn shapes<T: Stored>(rng: &mut Rng) -> Vec<Rows> {
    let short: Vec<_> = (0..60)
        .map(|_| (rng.usize(5..40), rng.usize(1..400)))
        .collect();
    let shapes = short
        .into_iter()
        .chain([(5, 1), (5, 16_384)])
        .chain([(5, 40_001); 6]);
    shapes
        .map(|(count, length)| Rows {
            float: T::FLOAT,
            count,
            length,
        })
        .collect()
}

fn softmax<T: Stored>() {
    let rng = &mut Rng::with_seed(4);
    for rows in shapes::<T>(rng) {
        let (length, magnitude) = (rows.length, [1.0, 10.0, 1000.0][rng.usize(..3)]);
        let mut x = random::<T>(rng, rows.count * length, magnitude);
        x[..length].fill(T::neg_infinity());
        for (row, special) in (1..).zip([T::neg_infinity(), T::infinity(), T::nan()]) {
            x[row * length + rng.usize(..length)] = special;
        }
        let mut y = unwritten::<T>(x.len());
        // SAFETY: both have that shape.
        unsafe { dnn::softmax(&rows, x.as_ptr().cast(), y.as_mut_ptr().cast()) };
        for (x, y) in x.chunks(length).zip(y.chunks(length)) {
            let expected = plain_softmax(&x.iter().map(|x| x.as_()).collect::<Vec<_>>());
            let greatest = expected.iter().copied().fold(0.0, f64::max);
            assert_close(y, &expected, 3e-6 * greatest, &rows);
        }
    }
}

fn check_norm<T: Stored>(rng: &mut Rng, norm: Norm, x: &[T], residual: Option<Vec<T>>, slack: f64) {
    let length = norm.rows.length;
    let scale = random::<T>(rng, length, 2.0);
    let bias = rng.bool().then(|| random::<T>(rng, length, 1.0));
    let sums: Vec<_> = (0..x.len())
        .map(|index| x[index].as_() + or_zero(&residual, index))
        .collect();
    let mut expected = Vec::new();
    for row in sums.chunks(length) {
        let mean = if norm.is_centred {
            row.iter().sum::<f64>() / length as f64
        } else {
            0.0
        };
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / length as f64;
        let deviation = (variance + f64::from(norm.epsilon)).sqrt();
        let normalised = |index: usize| {
            (row[index] - mean) / deviation * scale[index].as_() + or_zero(&bias, index)
        };
        expected.extend((0..length).map(normalised));
    }

    let (mut y, mut accumulated) = (
        unwritten::<T>(x.len()),
        residual.clone().filter(|_| rng.bool()),
    );
    let sum = accumulated
        .as_mut()
        .map(|sum| sum.as_mut_ptr().cast::<u8>());
    let operands = NormOperands {
        x: x.as_ptr().cast(),
        residual: sum.map_or(or_null(&residual), <*mut u8>::cast_const),
        scale: scale.as_ptr().cast(),
        bias: or_null(&bias),
        sum: sum.unwrap_or(ptr::null_mut()),
        y: y.as_mut_ptr().cast(),
    };
    // SAFETY: each operand was made for this norm.
    unsafe { dnn::normalize(&norm, &operands) };
    assert_close(&y, &expected, slack, &norm);
    if let Some(accumulated) = accumulated {
        assert_close(&accumulated, &sums, 1e-7, &norm);
    }
}

fn norms<T: Stored>() {
    let rng = &mut Rng::with_seed(5);
    for rows in shapes::<T>(rng) {
        let norm = Norm {
            rows,
            is_centred: rng.bool(),
            epsilon: 1e-2,
        };
        let mut x = random::<T>(rng, rows.count * rows.length, 1.0);
        for (row, special) in [T::infinity(), T::nan()].into_iter().enumerate() {
            x[row * rows.length + rng.usize(..rows.length)] = special;
        }
        let residual = rng.bool().then(|| random::<T>(rng, x.len(), 1.0));
        check_norm(rng, norm, &x, residual, 1e-5);
    }
}

#[test]
fn a_large_mean_does_not_spoil_the_variance() {
    let rng = &mut Rng::with_seed(6);
    for length in [384, 40_001] {
        let rows = Rows {
            float: dnn::Float::F32,
            count: 4,
            length,
        };
        let x: Vec<_> = (0..4 * length).map(|_| 1e5 + rng.f32()).collect();
        check_norm(
            rng,
            Norm {
                rows,
                is_centred: true,
                epsilon: 1e-12,
            },
            &x,
            None,
            1e-5,
        );
    }
}
