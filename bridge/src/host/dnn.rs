//! What the host's DNN plugin queues: each problem, in the terms of `gpubridge-host-math`.

use gpubridge_host_math::dnn as math;

use super::ACTIVATIONS;
use crate::DType;
use crate::ffi::dnn::{DnnKind, DnnOperands, DnnProblem, WindowShape};

pub fn host_packed_bytes(window: &WindowShape) -> usize {
    filter(window).packed_len() * size_of::<f32>()
}

/// # Safety
/// `from` holds such a convolution's weights, and `to` has [`host_packed_bytes`] that nothing else uses.
pub unsafe fn host_pack(window: &WindowShape, dtype: u8, from: usize, to: usize) {
    // SAFETY: as the caller vouches.
    unsafe { math::pack(float(dtype), &filter(window), from as _, to as _) }
}

/// # Safety
/// The operands are those that `problem` describes, and nothing else uses the outputs.
pub unsafe fn host_layer(problem: &DnnProblem, operands: &DnnOperands) {
    let float = float(problem.dtype);
    let constant = f32::from_bits(problem.constant);
    let [x, weights, bias, residual] = [
        operands.x,
        operands.weights,
        operands.bias,
        operands.residual,
    ]
    .map(|address| address as *const u8);
    let y = operands.y as *mut u8;
    let filter = filter(&problem.window);
    let images = math::Images {
        batch: problem.images.batch,
        input: problem.images.input,
        output: problem.images.output,
        is_channels_last: problem.window.is_channels_last,
    };
    let rows = math::Rows {
        float,
        count: problem.rows,
        length: problem.columns,
    };
    match problem.kind {
        DnnKind::Convolution => {
            let activation = ACTIVATIONS[usize::from(problem.activation)];
            let convolution = math::Convolution {
                float,
                filter,
                images,
                activation,
            };
            let operands = math::ConvolutionOperands {
                x,
                weights: weights.cast(),
                bias,
                residual,
                y,
            };
            // SAFETY: as the caller vouches.
            unsafe { math::convolve(&convolution, &operands) }
        }
        DnnKind::MaxPool | DnnKind::AveragePool => {
            let pool = math::Pool {
                float,
                is_average: problem.kind == DnnKind::AveragePool,
                window: filter.window,
                images,
                channels: filter.in_channels,
            };
            // SAFETY: as the caller vouches.
            unsafe { math::pool(&pool, x, y) }
        }
        // SAFETY: as the caller vouches.
        DnnKind::Softmax => unsafe { math::softmax(&rows, x, y) },
        DnnKind::LayerNorm | DnnKind::RmsNorm => {
            let norm = math::Norm {
                rows,
                is_centred: problem.kind == DnnKind::LayerNorm,
                epsilon: constant,
            };
            let operands = math::NormOperands {
                x,
                residual,
                scale: weights,
                bias,
                sum: operands.sum as _,
                y,
            };
            // SAFETY: as the caller vouches.
            unsafe { math::normalize(&norm, &operands) }
        }
        DnnKind::Attention => {
            let shape = &problem.attention;
            let attention = math::Attention {
                float,
                sequences: shape.sequences,
                heads: shape.heads,
                key_heads: shape.key_heads,
                head_size: shape.head_size,
                row_strides: shape.row_strides,
                scale: constant,
                is_causal: shape.is_causal,
            };
            let operands = math::AttentionOperands {
                queries: x,
                keys: operands.keys as _,
                values: operands.values as _,
                offsets: operands.offsets as _,
                y,
            };
            // SAFETY: as the caller vouches.
            unsafe { math::attend(&attention, &operands) }
        }
        kind => unreachable!("{kind:?} is not a kind of layer"),
    }
}

fn float(dtype: u8) -> math::Float {
    match DType::ALL[usize::from(dtype)] {
        DType::F16 => math::Float::F16,
        DType::BF16 => math::Float::Bf16,
        _ => math::Float::F32,
    }
}

fn filter(shape: &WindowShape) -> math::Filter {
    math::Filter {
        window: math::Window {
            size: shape.size,
            stride: shape.stride,
            padding: shape.padding,
            dilation: shape.dilation,
        },
        in_channels: shape.in_channels,
        out_channels: shape.out_channels,
        groups: shape.groups,
    }
}
