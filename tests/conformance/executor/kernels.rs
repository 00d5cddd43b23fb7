//! Modules and raw launches. Each kernel's contract is beside it in plugins/kernels.

use gpubridge::ErrorKind::{InvalidArgument, NotFound};
use gpubridge::{Buffer, ByValue, F8E4M3, KernelArgs, Launch, Stream, bf16, f16};
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case, read};

use super::{kernel, pattern};

/// Leaves the last block partly empty.
const LEN: usize = 1003;

pub fn cases() -> Vec<Case> {
    let computing = [
        case!(arguments_arrive),
        case!(every_thread_knows_its_place),
        case!(blocks_share_memory),
        case!(warps_shuffle),
        case!(warps_vote),
        case!(atomics_lose_nothing),
        case!(narrow_floats_round_to_nearest),
    ];
    let wide = |case: Case| case.only("host").env("GPUBRIDGE_HOST_WARP_SIZE", "64");
    let others = [
        case!(missing_images_and_kernels_are_named),
        case!(bad_grids_are_refused_and_empty_ones_skipped),
        case!(a_module_outlives_its_queued_launches).isolated(),
    ];
    let computing = computing.map(Case::computes);
    [&computing[..], &computing.clone().map(wide), &others].concat()
}

/// Every caller passes what the named kernel's contract asks for.
fn launch(stream: &Stream, name: &str, shape: Launch, args: impl KernelArgs) -> Outcome {
    // SAFETY: as above.
    Ok(unsafe { stream.launch(&kernel(stream.device(), name)?, shape, args) }?)
}

fn integers(stream: &Stream, len: usize) -> gpubridge::Result<(Vec<i32>, Buffer<i32>)> {
    let values: Vec<_> = (0..len as i32).map(|i| i * 37 % 23 - 5).collect();
    stream.upload(&values).map(|buffer| (values, buffer))
}

fn arguments_arrive(target: Target) -> Outcome {
    let stream = target.stream()?;
    let (x, mut y) = (stream.upload(&[9.0f32, 1.0, 2.0])?, stream.full(4, 0.5f32)?);
    let args = (ByValue(3.0f32), x.slice(1..)?, y.slice_mut(1..)?, 2u64);
    launch(&stream, "saxpy", Launch::covering(2, 64), args)?;
    assert_eq!(read(&stream, &y)?, [0.5, 3.5, 6.5, 0.5]);
    Ok(())
}

fn every_thread_knows_its_place(target: Target) -> Outcome {
    let stream = target.stream()?;
    let mut out = stream.zeros::<u32>(6 * 24 * 30)?;
    let shape = Launch::new([2, 3, 4], [3, 5, 2]);
    launch(&stream, "dump_indices", shape, (&mut out,))?;
    let place = |b: u32, t: u32| [b % 2, b / 2 % 3, b / 6, t % 3, t / 3 % 5, t / 15];
    let expected = (0..24 * 30).flat_map(|i| place(i / 30, i % 30));
    assert!(expected.eq(read(&stream, &out)?));
    Ok(())
}

fn blocks_share_memory(target: Target) -> Outcome {
    let stream = target.stream()?;
    let matrix: Vec<_> = (0..50 * 37).map(|i| i as f32).collect();
    let mut out = stream.zeros::<f32>(matrix.len())?;
    let args = (stream.upload(&matrix)?, &mut out, 50u32, 37u32);
    launch(
        &stream,
        "transpose",
        Launch::new([3, 4, 1], [16, 16, 1]),
        args,
    )?;
    let expected = (0..matrix.len()).map(|i| matrix[i % 50 * 37 + i / 50]);
    assert!(expected.eq(read(&stream, &out)?));

    let (values, input) = integers(&stream, LEN)?;
    let most = stream.device().description().max_shared_bytes;
    for (threads, shared) in [(1, 4), (128, 512), (1024, most)] {
        let mut sums = stream.zeros::<i32>(LEN.div_ceil(threads))?;
        let shape = Launch::covering(LEN, threads as u32).shared_bytes(shared);
        launch(&stream, "block_sums", shape, (&input, &mut sums, LEN))?;
        let expected = values.chunks(threads).map(|part| part.iter().sum::<i32>());
        assert!(expected.eq(read(&stream, &sums)?));
    }

    let mut votes = stream.zeros::<i32>(3 * 50)?;
    let args = (&input, &mut votes, 1000u64);
    launch(&stream, "block_votes", Launch::covering(1000, 20), args)?;
    let expected = values.chunks_exact(20).flat_map(|part| {
        let count = part.iter().filter(|&&value| value != 0).count() as i32;
        [count, (count == 20).into(), (count > 0).into()]
    });
    assert!(expected.eq(read(&stream, &votes)?));
    Ok(())
}

fn warps_shuffle(target: Target) -> Outcome {
    let (stream, shape) = (target.stream()?, Launch::covering(LEN, 128));
    let mut warp = stream.zeros::<u32>(1)?;
    launch(&stream, "report_warp_size", shape, (&mut warp,))?;
    let warp = read(&stream, &warp)?[0];
    assert_eq!(warp, stream.device().description().warp_size);

    let ((values, input), mut total) = (integers(&stream, 1024)?, stream.zeros::<i32>(1)?);
    launch(&stream, "shuffle_sum", shape, (&input, &mut total, LEN))?;
    assert_eq!(read(&stream, &total)?, [values[..LEN].iter().sum()]);

    let reals: Vec<_> = values.iter().copied().map(f64::from).collect();
    for width in [1, 8, warp] {
        let start = |i: usize| i - i % width as usize;
        let mut scan = stream.zeros::<i32>(LEN)?;
        launch(
            &stream,
            "shuffle_scan",
            shape,
            (&input, &mut scan, LEN, width),
        )?;
        let expected = (0..LEN).map(|i| values[start(i)..=i].iter().sum::<i32>());
        assert!(expected.eq(read(&stream, &scan)?));

        let mut mirror = stream.zeros::<f64>(1024)?;
        let args = (stream.upload(&reals)?, &mut mirror, width);
        launch(&stream, "shuffle_mirror", shape, args)?;
        let expected = (0..1024).map(|i| reals[i ^ (width as usize - 1)] - reals[start(i)]);
        assert!(expected.eq(read(&stream, &mirror)?));
    }
    Ok(())
}

fn warps_vote(target: Target) -> Outcome {
    let stream = target.stream()?;
    let (values, input) = integers(&stream, 256)?;
    let (mut ballots, mut verdicts) = (stream.zeros::<u64>(256)?, stream.zeros::<u32>(256)?);
    let args = (&input, &mut ballots, &mut verdicts);
    launch(&stream, "warp_votes", Launch::covering(256, 128), args)?;
    let (ballots, verdicts) = (read(&stream, &ballots)?, read(&stream, &verdicts)?);
    let width = stream.device().description().warp_size as usize;
    for i in (0..256).filter(|&i| values[i] >= 0) {
        let warp = &values[i - i % width..][..width];
        let ballot: u64 = (0..width)
            .map(|lane| u64::from(warp[lane] > 0) << lane)
            .sum();
        let verdict = u32::from(ballot != 0) | u32::from(!warp.contains(&0)) << 1;
        assert_eq!((ballots[i], verdicts[i]), (ballot, verdict));
    }
    Ok(())
}

fn atomics_lose_nothing(target: Target) -> Outcome {
    let stream = target.stream()?;
    let (bytes, mut bins, mut expected) = (pattern(50_000, 0), stream.zeros::<u32>(256)?, [0; 256]);
    bytes.iter().for_each(|&byte| expected[byte as usize] += 1);
    let args = (stream.upload(&bytes)?, &mut bins, bytes.len());
    launch(&stream, "histogram", Launch::covering(480, 96), args)?;
    assert_eq!(read(&stream, &bins)?, expected);

    let ((values, input), mut folds) = (integers(&stream, LEN)?, stream.zeros::<i32>(6)?);
    let (mut single, mut double) = (stream.zeros::<f32>(1)?, stream.zeros::<f64>(1)?);
    let args = (&input, &mut folds, &mut single, &mut double, LEN);
    launch(&stream, "atomic_folds", Launch::covering(LEN, 64), args)?;
    let fold = |by: fn(i32, i32) -> i32| values.iter().copied().fold(0, by);
    let (sum, or, xor) = (fold(|a, b| a + b), fold(|a, b| a | b), fold(|a, b| a ^ b));
    let expected = [sum, -sum, fold(i32::min), fold(i32::max), or, xor];
    assert_eq!(read(&stream, &folds)?, expected);
    assert_eq!(read(&stream, &single)?, [sum as f32]);
    assert_eq!(read(&stream, &double)?, [f64::from(sum)]);

    let mut turns = stream.zeros::<u32>(3)?;
    launch(
        &stream,
        "take_turns",
        Launch::covering(300, 100),
        (&mut turns,),
    )?;
    assert_eq!(read(&stream, &turns)?, [100; 3]);
    Ok(())
}

fn narrow_floats_round_to_nearest(target: Target) -> Outcome {
    fn convert<To: gpubridge::Element>(
        stream: &Stream,
        name: &str,
        from: &[impl gpubridge::Element],
    ) -> anyhow::Result<Vec<To>> {
        let mut to = stream.zeros(from.len())?;
        let args = (stream.upload(from)?, &mut to, from.len());
        launch(stream, name, Launch::covering(from.len(), 64), args)?;
        Ok(read(stream, &to)?)
    }
    let stream = target.stream()?;
    let values = [0.1, -3.0, 2049.0, 2051.0, 257.0, 259.0, 1e-7, 7e4, f32::MAX];
    let (halves, brains) = (values.map(f16::from_f32), values.map(bf16::from_f32));
    assert_eq!(convert::<f16>(&stream, "f32_to_f16", &values)?, halves);
    assert_eq!(convert::<bf16>(&stream, "f32_to_bf16", &values)?, brains);
    let widened = convert::<f32>(&stream, "f16_to_f32", &halves)?;
    assert_eq!(widened, halves.map(f16::to_f32));
    let bytes = convert::<F8E4M3>(&stream, "f32_to_e4m3", &[1.0f32, 17.0, -19.0, 1e3])?;
    let widened = convert::<f32>(&stream, "e4m3_to_f32", &bytes)?;
    assert_eq!(widened, [1.0, 16.0, -20.0, 448.0]);
    Ok(())
}

fn missing_images_and_kernels_are_named(target: Target) -> Outcome {
    let device = target.device()?;
    // SAFETY: no image is for this platform.
    let loaded = unsafe { device.load_module(&[("abacus", b"")]) };
    assert_fails(loaded, NotFound, &[target.code(), "abacus"]);
    for image in [&b""[..], b"not an image"] {
        // SAFETY: it is refused by its first bytes.
        assert!(unsafe { device.load_module(&[(target.code(), image)]) }.is_err());
    }
    assert_fails(kernel(&device, "absent"), NotFound, &["`absent`"]);
    assert_fails(kernel(&device, "saxpy\0"), InvalidArgument, &["NUL"]);
    Ok(device.check()?)
}

fn bad_grids_are_refused_and_empty_ones_skipped(target: Target) -> Outcome {
    let (stream, trap) = (target.stream()?, kernel(&target.device()?, "trap_at")?);
    // SAFETY: this is the kernel's parameter.
    let launch = |shape| unsafe { stream.launch(&trap, shape, (0u32,)) };
    for (shape, word) in [
        (Launch::covering(1, 0), "threads"),
        (Launch::covering(1, 1025), "threads"),
        (Launch::new([1; 3], [32, 32, 2]), "threads"),
        (Launch::new([1; 3], [u32::MAX; 3]), "threads"),
        (Launch::new([1, 65536, 1], [1; 3]), "blocks"),
        (Launch::covering(1 << 40, 256), "blocks"),
        (Launch::covering(1, 1).shared_bytes(1 << 20), "shared"),
    ] {
        assert_fails(launch(shape), InvalidArgument, &["trap_at", word]);
    }
    launch(Launch::covering(0, 64))?;
    launch(Launch::new([1, 1, 0], [1; 3]))?;
    Ok(stream.synchronize()?)
}

fn a_module_outlives_its_queued_launches(target: Target) -> Outcome {
    let stream = target.stream()?;
    let gate = target.gate(&stream)?;
    launch(&stream, "trap_at", Launch::covering(64, 64), (u32::MAX,))?;
    let launched = stream.record()?;
    target.stream()?.callback(|| ())?.wait()?;
    gate.open();
    launched.wait()?;
    assert!(launched.is_complete()?);
    Ok(())
}
