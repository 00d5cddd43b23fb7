//! How a product is cut up, for the threads and for the caches.
//!
//! A thread computes a *tile* of C, a *slab* of k at a time. Within a slab, each call to the `gemm`
//! crate multiplies a *strip* of A's rows by a *panel* of B's columns. The crate picks its kernel
//! by the shape and layout that it is given; the sizes here steer it, and affect only speed.

use super::Gemm;
use crate::{Scalar, threads};

/// The width of the crate's widest kernel, and a multiple of all the others'.
const PANEL_BYTES: usize = 256;
/// The most rows for which the crate reads a panel where it lies, without packing it again.
const STRIP_ROWS: usize = 48;
/// The most results for which the crate takes dot products.
const DOT_RESULTS: usize = 256;
/// The size of one slab of a tile's part of B, which should stay in a core's own cache.
const SLAB_BYTES: usize = 512 << 10;
/// Long enough to hide the update of C, short enough for a kernel's rows of A to stay in L1.
const DEPTH_BYTES: usize = 2048;
/// Bounds the sums that a half-precision tile keeps in `f32`.
const TILE_ELEMENTS: usize = 512 << 10;
/// The fewest multiplications that are worth a thread.
const WORK_PER_THREAD: usize = 200_000;

/// How the kernels want B.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Layout {
    /// With contiguous rows, copied into dense panels that many strips will read.
    Packed,
    /// With contiguous rows, wherever they lie.
    Rows,
    /// With contiguous columns, for dot products with A's rows.
    Columns,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Plan {
    pub layout: Layout,
    pub tile_rows: usize,
    pub tile_columns: usize,
    pub slab_depth: usize,
    pub strip_rows: usize,
    pub panel_columns: usize,
    /// Whether the kernels add to every sum at each step of k. Such sums are kept outside C, where
    /// neighbouring tiles would fight over a cache line.
    pub sweeps: bool,
    pub parallel: bool,
}

/// What autotuning may vary.
#[derive(Clone, Copy)]
struct Choices {
    layout: Layout,
    slab_bytes: usize,
    /// The length in k of a slab of panels.
    depth_bytes: usize,
    threads: usize,
}

impl Choices {
    fn default_for(gemm: &Gemm) -> Self {
        let Gemm { m, n, k, batch, .. } = *gemm;
        // Dot products spare a thin product from transposing B, or from half-empty vectors, but
        // each ends with a sum across lanes that only a long k repays.
        let few_rows = gemm.transpose_b && m <= 32 && (k >= 8 * m || m * n <= DOT_RESULTS);
        let few_columns = !gemm.transpose_a && n <= 16 && k >= 8 * n;
        // Away from x86, the crate has them only for vectors.
        let has_dots = cfg!(target_arch = "x86_64") || m == 1 || n == 1;
        let layout = if has_dots && (few_rows || few_columns) {
            Layout::Columns
        } else if m <= STRIP_ROWS || n * k <= 96 * 96 {
            Layout::Rows
        } else {
            Layout::Packed
        };
        // Thin products wait for memory, and take as long as ones with several rows or columns.
        let work = [m.max(8), n.max(8), k, batch]
            .into_iter()
            .fold(1, usize::saturating_mul);
        let threads = (work / WORK_PER_THREAD).clamp(1, threads());
        Self {
            layout,
            slab_bytes: SLAB_BYTES,
            depth_bytes: DEPTH_BYTES,
            threads,
        }
    }
}

impl Plan {
    pub fn new(gemm: &Gemm, variant: usize) -> Self {
        let tuned = (variant > 0).then(|| Self::candidates(gemm).get(variant).copied());
        tuned
            .flatten()
            .unwrap_or_else(|| Self::with(gemm, Choices::default_for(gemm)))
    }

    /// The default plan, then each distinct plan that differs from it in one choice.
    pub fn candidates(gemm: &Gemm) -> Vec<Self> {
        let default = Choices::default_for(gemm);
        let mut choices = vec![default];
        choices.extend([Layout::Packed, Layout::Rows].map(|layout| Choices { layout, ..default }));
        if gemm.m.min(gemm.n) <= STRIP_ROWS {
            choices.push(Choices {
                layout: Layout::Columns,
                ..default
            });
        }
        choices.extend([SLAB_BYTES / 2, SLAB_BYTES * 2].map(|slab_bytes| Choices {
            slab_bytes,
            ..default
        }));
        choices.extend(
            [DEPTH_BYTES / 4, DEPTH_BYTES * 2].map(|depth_bytes| Choices {
                depth_bytes,
                ..default
            }),
        );
        let fewer_or_all = if default.threads == threads() {
            threads().div_ceil(2)
        } else {
            threads()
        };
        choices.push(Choices {
            threads: fewer_or_all,
            ..default
        });

        let mut plans = Vec::new();
        for plan in choices.into_iter().map(|choices| Self::with(gemm, choices)) {
            if !plans.contains(&plan) {
                plans.push(plan);
            }
        }
        plans
    }

    fn with(
        gemm: &Gemm,
        Choices {
            layout,
            slab_bytes,
            depth_bytes,
            threads,
        }: Choices,
    ) -> Self {
        let Gemm { m, n, k, .. } = *gemm;
        let real_bytes = if gemm.scalar == Scalar::F64 { 8 } else { 4 };
        let panel = PANEL_BYTES / real_bytes;
        let (strip_rows, panel_columns, depth) = match layout {
            Layout::Columns => {
                let side = |other: usize| DOT_RESULTS / other.min(16) / 4 * 4;
                if m <= n {
                    (16, side(m), 2048)
                } else {
                    (side(n), 16, 2048)
                }
            }
            // Matrix-vector kernels sweep the matrix's contiguous lines, so keep those long.
            Layout::Rows if m == 1 && !gemm.transpose_b => (1, 2048, 32),
            _ if n == 1 && gemm.transpose_a => (2048, 1, 32),
            Layout::Rows | Layout::Packed => (STRIP_ROWS, panel, depth_bytes / real_bytes),
        };
        let slab_depth = k.div_ceil(k.div_ceil(depth)).next_multiple_of(16).min(k);
        let widest = (slab_bytes / real_bytes / depth).max(panel_columns);
        let (tile_rows, tile_columns) = tile_shape(gemm, threads, panel.min(panel_columns), widest);
        Self {
            layout,
            tile_rows,
            tile_columns,
            slab_depth,
            strip_rows: strip_rows.min(tile_rows),
            panel_columns: panel_columns.min(tile_columns),
            sweeps: strip_rows == 1 || panel_columns == 1,
            parallel: threads > 1,
        }
    }
}

/// The rows and columns of the tiles with which `threads` should finish soonest.
fn tile_shape(gemm: &Gemm, threads: usize, granule: usize, widest: usize) -> (usize, usize) {
    /// Fetching a row of A or a column of B costs about as much as using it this many times.
    const FETCH: usize = 12;
    /// A multiple of the rows of the crate's kernels.
    const ROW_GRANULE: usize = 12;

    let Gemm { m, n, batch, .. } = *gemm;
    let cuts = |length: usize, longest: usize, granule: usize| {
        let fewest = length.div_ceil(longest / granule * granule);
        (fewest..fewest + threads)
            .map(move |parts| length.div_ceil(parts).next_multiple_of(granule).min(length))
    };
    let time = |&(rows, columns): &(usize, usize)| {
        let tiles = batch * m.div_ceil(rows) * n.div_ceil(columns);
        tiles.div_ceil(threads) as u128 * (rows * columns + FETCH * (rows + columns)) as u128
    };
    cuts(n, widest, granule)
        .flat_map(|columns| {
            cuts(m, TILE_ELEMENTS / columns, ROW_GRANULE).map(move |rows| (rows, columns))
        })
        .min_by_key(time)
        .expect("there is at least one thread")
}
