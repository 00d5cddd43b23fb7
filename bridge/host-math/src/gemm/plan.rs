//! How a product is cut up, for the threads and for the caches.
//!
//! A thread computes a *tile* of C, a *slab* of k at a time. Within a slab, each call to the `gemm`
//! crate multiplies a *strip* of A's rows by a *panel* of B's columns. The crate picks its kernel
//! by the shape and layout that it is given; the sizes here steer it, and affect only speed.

use super::Gemm;
use crate::matrix::cut;
use crate::{Scalar, threads};

/// The width of the crate's widest kernel, and a multiple of all the others'.
const PANEL_BYTES: usize = 256;
/// The most rows for which the crate reads a panel where it lies, without packing it again.
const STRIP_ROWS: usize = 48;
/// The most results for which the crate takes dot products.
const DOT_RESULTS: usize = 256;
/// The length in k of a slab of dot products.
const DOT_DEPTH: usize = 2048;
/// The size of one slab of a tile's part of B, which should stay in a core's own cache.
const SLAB_BYTES: usize = 512 << 10;
/// Long enough to hide the update of C, short enough for a kernel's rows of A to stay in L1.
const DEPTH_BYTES: usize = 2048;
/// Bounds the sums that a half-precision tile keeps in `f32`.
const TILE_ELEMENTS: usize = 512 << 10;
/// The fewest multiplications that are worth a thread.
const WORK_PER_THREAD: usize = 150_000;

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
        let vary = |change: &dyn Fn(&mut Choices)| {
            let mut choices = default;
            change(&mut choices);
            Self::with(gemm, choices)
        };
        let thin = gemm.m.min(gemm.n) <= STRIP_ROWS;
        let all = threads();
        let mut plans = Vec::new();
        for plan in [
            Self::with(gemm, default),
            vary(&|it| it.layout = Layout::Packed),
            vary(&|it| it.layout = Layout::Rows),
            vary(&|it| it.layout = if thin { Layout::Columns } else { it.layout }),
            vary(&|it| it.slab_bytes /= 2),
            vary(&|it| it.slab_bytes *= 2),
            vary(&|it| it.depth_bytes /= 4),
            vary(&|it| it.depth_bytes *= 2),
            vary(&|it| it.threads = it.threads.div_ceil(2)),
            vary(&|it| it.threads = all.min(it.threads * 2)),
        ] {
            if !plans.contains(&plan) {
                plans.push(plan);
            }
        }
        plans
    }

    fn with(gemm: &Gemm, choices: Choices) -> Self {
        let Choices {
            layout,
            slab_bytes,
            depth_bytes,
            threads,
        } = choices;
        let Gemm { m, n, k, .. } = *gemm;
        let real_bytes = if gemm.scalar == Scalar::F64 { 8 } else { 4 };
        let panel = PANEL_BYTES / real_bytes;
        let (strip_rows, panel_columns, depth) = match layout {
            Layout::Columns => {
                // As many results a call as the crate allows, unless their operands outgrow the cache.
                let (short, depth) = (DOT_RESULTS.isqrt(), k.min(DOT_DEPTH));
                let cached = (slab_bytes / 4 / real_bytes / depth).max(short);
                let long = (DOT_RESULTS / m.min(n).min(short)).min(cached) / 4 * 4;
                if m <= n {
                    (short, long, DOT_DEPTH)
                } else {
                    (long, short, DOT_DEPTH)
                }
            }
            // Matrix-vector kernels sweep the matrix's contiguous lines, so keep those long.
            Layout::Rows if m == 1 && !gemm.transpose_b => (1, 2048, 32),
            _ if n == 1 && gemm.transpose_a => (2048, 1, 32),
            Layout::Rows | Layout::Packed => (STRIP_ROWS, panel, depth_bytes / real_bytes),
        };
        let slab_depth = cut(k, k.div_ceil(depth), 16);
        let widest = (slab_bytes / real_bytes / depth).max(panel_columns);
        let (tile_rows, tile_columns) = tile_shape(gemm, threads, panel.min(panel_columns), widest);
        Self {
            layout,
            tile_rows,
            tile_columns,
            slab_depth,
            strip_rows: strip_rows.min(tile_rows),
            // Even panels, because a sliver at the end would keep few vector registers busy.
            panel_columns: cut(
                tile_columns,
                tile_columns.div_ceil(panel_columns),
                (panel / 4).min(panel_columns),
            )
            .min(panel_columns),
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
    let fewest_across = n.div_ceil(widest / granule * granule);
    let most_across = n.div_ceil(granule).min(fewest_across + threads - 1);
    let shapes = (fewest_across..=most_across).flat_map(|across| {
        let columns = cut(n, across, granule);
        let per_band = batch * n.div_ceil(columns);
        let fewest_down = m.div_ceil(TILE_ELEMENTS / columns);
        // More bands of rows can occupy the threads that the last round would leave idle.
        let filling = (fewest_down * per_band).next_multiple_of(threads) / per_band;
        [fewest_down, filling, fewest_down + 1].map(|down| (cut(m, down, ROW_GRANULE), columns))
    });
    let time = |&(rows, columns): &(usize, usize)| {
        let tiles = batch * m.div_ceil(rows) * n.div_ceil(columns);
        tiles.div_ceil(threads) as u128 * (rows * columns + FETCH * (rows + columns)) as u128
    };
    shapes
        .min_by_key(time)
        .expect("the fewest tiles are a candidate")
}
