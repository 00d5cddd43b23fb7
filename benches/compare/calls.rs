//! The cost of a call: launches, ops and graph replays, of kernels that do nothing.

use std::io::Write;

use anyhow::{Context, Result};
use cudarc::driver::{LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use gpubridge::{Buffer, Launch, Library, Stream, Tensor};

use crate::comparison::{BARE, Comparison, Target, looped, queued};
use crate::suite::Suite;
use crate::xla::Xla;

const IMAGES: &[(&str, &[u8])] = gpubridge::include_module!("empty");
/// Carried inside, so that the program is one file.
const LOADED_OPS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libloaded.so"));
const GRAPH_LAUNCHES: usize = 16;

pub fn compare(suite: &mut Suite) {
    suite.overhead("launch/one-stream", |suite, stream| {
        launch(suite, stream, false)
    });
    suite.overhead("launch/two-streams", |suite, stream| {
        launch(suite, stream, true)
    });
    for linkage in ["static", "loaded"] {
        for body in ["check", "launch"] {
            suite.overhead(&format!("op/{linkage}-{body}"), |suite, stream| {
                op(suite, stream, linkage, body)
            });
        }
    }
    suite.overhead(&format!("replay/{GRAPH_LAUNCHES}-launches"), replay);
}

fn three_buffers(stream: &Stream) -> gpubridge::Result<[Buffer<f32>; 3]> {
    Ok([stream.zeros(64)?, stream.zeros(64)?, stream.zeros(64)?])
}

/// What launches the empty kernel once.
fn launcher(stream: &Stream) -> Result<impl FnMut(&Stream) -> gpubridge::Result<()> + use<>> {
    // SAFETY: this is our own kernel.
    let kernel = unsafe { stream.device().load_module(IMAGES) }?.kernel("empty")?;
    let [a, b, mut c] = three_buffers(stream)?;
    let grid = Launch::new([1; 3], [1; 3]);
    // SAFETY: it takes three pointers, and touches none.
    Ok(move |stream: &Stream| unsafe { stream.launch(&kernel, grid, (&a, &b, &mut c)) })
}

fn launch(suite: &Suite, stream: &Stream, second_stream: bool) -> Result<Comparison> {
    let second = second_stream.then(|| suite.device.stream()).transpose()?;
    let mut launch = launcher(stream)?;
    let mut comparison = Comparison::new(queued(stream, move |stream| {
        let _open = &second;
        Ok(launch(stream)?)
    }));
    if !suite.is_cuda() {
        return Ok(comparison);
    }
    let image = IMAGES.iter().find(|(platform, _)| *platform == "cuda");
    let image = image.context("no CUDA image was built")?.1;

    let (bare, [a, b, mut c]) = (suite.device.op("bare_launch")?, three_buffers(stream)?);
    let target = suite.on_gpu(Target::Speedup(1.0 / 1.05));
    comparison.peer(
        BARE,
        target.or(Some(Target::AddedNs(150.0))),
        looped(stream, move |stream, count| {
            Ok(stream.call(&bare, (image, &a, &b, &mut c, count))?)
        }),
    );

    if let Some(xla) = Xla::open(suite, "xla_launch")? {
        let [a, b, mut c] = three_buffers(&xla.stream)?;
        let theirs =
            xla.routine(move |stream, op, count| stream.call(op, (image, &a, &b, &mut c, count)));
        comparison.peer(Xla::NAME, None, theirs);
    }

    for cudarc in suite.cudarc(second_stream)? {
        let context = cudarc.stream.context();
        let module = context.load_module(Ptx::from_binary(image.to_vec()))?;
        let kernel = module.load_function("empty")?;
        let zeros = || cudarc.stream.alloc_zeros::<f32>(64);
        let (a, b, mut c) = (zeros()?, zeros()?, zeros()?);
        let grid = LaunchConfig {
            grid_dim: (1, 1, 1),
            block_dim: (1, 1, 1),
            shared_mem_bytes: 0,
        };
        let target = suite.on_gpu(Target::Speedup(2.0)).filter(|_| second_stream);
        cudarc.join(&mut comparison, target, move |stream| {
            let mut launch = stream.launch_builder(&kernel);
            // SAFETY: it takes three pointers, and touches none.
            unsafe { launch.arg(&a).arg(&b).arg(&mut c).launch(grid) }?;
            Ok(())
        });
    }
    Ok(comparison)
}

fn op(suite: &Suite, stream: &Stream, linkage: &str, body: &str) -> Result<Comparison> {
    let library = (linkage == "loaded").then(load_ops).transpose()?;
    let find = |name: &str| match &library {
        Some(library) => library.op(&suite.device, name),
        None => suite.device.op(name),
    };
    let once = find(&format!("{linkage}_{body}"))?;
    let in_a_loop = find(&format!("{linkage}_{body}_loop"))?;
    let tensor = || Tensor::new(stream.zeros::<f32>(64)?, [8, 8]);
    let tensors = || -> Result<_> { Ok([tensor()?, tensor()?, tensor()?, tensor()?]) };

    let [a, b, c, mut d] = tensors()?;
    let mut comparison = Comparison::new(queued(stream, move |stream| {
        Ok(stream.call(&once, (&a, &b, &c, &mut d))?)
    }));
    let [a, b, c, mut d] = tensors()?;
    comparison.peer(
        BARE,
        Some(Target::AddedNs(200.0)),
        looped(stream, move |stream, count| {
            Ok(stream.call(&in_a_loop, (&a, &b, &c, &mut d, count))?)
        }),
    );
    Ok(comparison)
}

fn load_ops() -> Result<Library> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(LOADED_OPS)?;
    // SAFETY: these are our own ops.
    Ok(unsafe { Library::load(file.path()) }?)
}

fn replay(suite: &mut Suite, stream: &Stream) -> Result<Comparison> {
    let mut launch = launcher(stream)?;
    let mut launches = move |stream: &Stream| (0..GRAPH_LAUNCHES).try_for_each(|_| launch(stream));
    let (graph, ()) = suite.device.capture(&mut launches)?;
    let mut comparison = Comparison::new(queued(stream, move |stream| Ok(stream.replay(&graph)?)));
    let eager = queued(stream, move |stream| Ok(launches(stream)?));
    comparison.peer("no graph", None, eager);
    Ok(comparison)
}
