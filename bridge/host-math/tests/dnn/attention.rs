//! Attention.

use fastrand::Rng;
use gpubridge_host_math::dnn::{self, Attention, AttentionOperands, Float};

use crate::{Stored, assert_close, plain_softmax, random, unwritten};

for_every_type!(sequences_of_unequal_length);

/// Returns as many rows as the inputs have.
fn attend<T: Stored>(
    attention: &Attention,
    offsets: &[i32],
    [queries, keys, values]: &[Vec<T>; 3],
) -> Vec<T> {
    let rows = queries.len() / attention.row_strides[0];
    let mut y = unwritten::<T>(rows * attention.heads * attention.head_size);
    let operands = AttentionOperands {
        queries: queries.as_ptr().cast(),
        keys: keys.as_ptr().cast(),
        values: values.as_ptr().cast(),
        offsets: offsets.as_ptr(),
        y: y.as_mut_ptr().cast(),
    };
    // SAFETY: the tests make each operand for their attention.
    unsafe { dnn::attend(attention, &operands) };
    y
}

fn plain<T: Stored>(attention: &Attention, offsets: &[i32], inputs: &[Vec<T>; 3]) -> Vec<f64> {
    let &Attention {
        heads,
        key_heads,
        head_size,
        row_strides,
        ..
    } = attention;
    let at = |input: usize, token: i32, head: usize, index: usize| {
        inputs[input][token as usize * row_strides[input] + head * head_size + index].as_()
    };
    let mut y = Vec::new();
    for ends in offsets.windows(2) {
        for query in ends[0]..ends[1] {
            let seen = ends[0]..if attention.is_causal {
                query + 1
            } else {
                ends[1]
            };
            for head in 0..heads {
                let shared = head / (heads / key_heads);
                let score = |key| {
                    let terms = (0..head_size)
                        .map(|index| at(0, query, head, index) * at(1, key, shared, index));
                    terms.sum::<f64>() * f64::from(attention.scale)
                };
                let weights = plain_softmax(&seen.clone().map(score).collect::<Vec<_>>());
                y.extend((0..head_size).map(|index| {
                    let terms = seen.clone().zip(&weights);
                    terms
                        .map(|(key, weight)| weight * at(2, key, shared, index))
                        .sum::<f64>()
                }));
            }
        }
    }
    y
}

fn sequences_of_unequal_length<T: Stored>() {
    let rng = &mut Rng::with_seed(7);
    for case in 0..60 {
        let (longest, largest_head) = if case % 3 == 0 { (260, 40) } else { (24, 256) };
        let mut offsets = vec![0];
        for index in 0..rng.usize(1..4) {
            offsets.push(offsets[index] + rng.i32(-4..longest).max(0));
        }
        let (key_heads, head_size) = (rng.usize(1..3), rng.usize(1..=largest_head));
        let heads = key_heads * rng.usize(1..3);
        let attention = Attention {
            float: T::FLOAT,
            sequences: offsets.len() - 1,
            heads,
            key_heads,
            head_size,
            row_strides: [heads, key_heads, key_heads]
                .map(|heads| heads * head_size + rng.usize(..3)),
            scale: (rng.f32() * 12.0 - 3.0) / (head_size as f32).sqrt(),
            is_causal: rng.bool(),
        };
        // The row after the last sequence must be neither read nor written.
        let tokens = offsets[attention.sequences] as usize;
        let inputs = attention.row_strides.map(|stride| {
            [
                random::<T>(rng, tokens * stride, 1.0),
                vec![T::nan(); stride],
            ]
            .concat()
        });
        let mut expected = plain(&attention, &offsets, &inputs);
        expected.extend(
            unwritten::<T>(heads * head_size)
                .iter()
                .map(|value| value.as_()),
        );
        assert_close(
            &attend(&attention, &offsets, &inputs),
            &expected,
            1e-5,
            &(attention, &offsets),
        );
    }
}

#[test]
fn scores_that_are_not_finite_act_as_in_pytorch() {
    let attention = Attention {
        float: Float::F32,
        sequences: 1,
        heads: 1,
        key_heads: 1,
        head_size: 1,
        row_strides: [1; 3],
        scale: 1.0,
        is_causal: true,
    };
    for spoiler in [f32::NAN, f32::INFINITY] {
        // More than a whole block of keys is shut out, and the last key spoils only its own query.
        let keys = [vec![f32::NEG_INFINITY; 200], vec![-50.0; 9], vec![spoiler]].concat();
        let y = attend(
            &attention,
            &[0, 210],
            &[vec![1.0; 210], keys, vec![3.0; 210]],
        );
        let expected = [vec![0.0; 200], vec![3.0; 9], vec![f64::NAN]].concat();
        assert_close(&y, &expected, 1e-6, &spoiler);
    }
}
