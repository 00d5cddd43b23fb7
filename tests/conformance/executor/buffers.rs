//! Buffers, views, copies and fills.

use std::fmt::Debug;
use std::ops::Bound;
use std::sync::mpsc;

use gpubridge::ErrorKind::{InvalidArgument, OutOfMemory};
use gpubridge::{AsView, AsViewMut, Bool, Element, Stream, bf16};
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case, read};

use super::{MIB, pattern};

pub fn cases() -> Vec<Case> {
    vec![
        case!(views_reach_only_their_range),
        case!(bad_ranges_and_lengths_are_refused),
        case!(casts_keep_the_bytes),
        case!(copies_go_in_every_direction),
        case!(new_memory_is_zeroed_and_aligned),
        case!(fills_of_every_width),
        case!(fills_with_64_bit_patterns).computes(),
        case!(a_download_reuses_a_vec),
        case!(foreign_memory_is_deleted_after_its_last_use).isolated(),
        case!(the_deleter_runs_when_wrapping_fails),
        case!(everything_may_be_empty),
        case!(lengths_that_overflow_are_errors).isolated(),
        case!(the_tail_beyond_32_bits_is_right).isolated(),
    ]
}

fn views_reach_only_their_range(target: Target) -> Outcome {
    let stream = target.stream()?;
    let mut buffer = stream.upload(&[0, 1, 2, 3, 4, 5, 6, 7])?;
    assert_eq!(read(&stream, &buffer.slice(2..)?.slice(1..=2)?)?, [3, 4]);
    stream.fill(&mut buffer.slice_mut(1..5)?.slice_mut(..1)?, -1)?;
    let (front, mut back) = buffer.split_at_mut(5)?;
    stream.copy(&front.slice(..2)?, &mut back.slice_mut(..2)?)?;
    stream.upload_into(&[9], &mut buffer.slice_mut(3..4)?)?;
    assert_eq!(read(&stream, &buffer)?, [0, -1, 2, 9, 4, 0, -1, 7]);
    Ok(())
}

fn bad_ranges_and_lengths_are_refused(target: Target) -> Outcome {
    use Bound::{Excluded, Included, Unbounded};
    let stream = target.stream()?;
    let mut buffer = stream.full(4, 1u32)?;
    for range in [
        (Included(5), Unbounded),
        (Included(3), Excluded(2)),
        (Unbounded, Included(4)),
        (Unbounded, Included(usize::MAX)),
        (Excluded(usize::MAX), Unbounded),
    ] {
        assert_fails(buffer.slice(range), InvalidArgument, &["4 elements"]);
    }
    assert_fails(buffer.split_at_mut(5), InvalidArgument, &["4 elements"]);
    let copied = stream.copy(&stream.zeros(3)?, &mut buffer);
    assert_fails(copied, InvalidArgument, &["copy", "3", "4"]);
    let uploaded = stream.upload_into(&[0; 5], &mut buffer);
    assert_fails(uploaded, InvalidArgument, &["upload", "5", "4"]);
    assert_eq!(read(&stream, &buffer)?, [1; 4]);
    Ok(())
}

fn casts_keep_the_bytes(target: Target) -> Outcome {
    let stream = target.stream()?;
    let mut buffer = stream.upload(&[1.0f32, -2.0])?;
    let bits = buffer.as_view().cast::<u32>()?;
    assert_eq!(read(&stream, &bits)?, [0x3f80_0000, 0xc000_0000]);
    for range in [0..3, 2..6] {
        let misfit = bits.cast::<u8>()?.slice(range)?.cast::<u32>();
        assert_fails(misfit, InvalidArgument, &["u32"]);
    }
    stream.fill(
        &mut buffer.as_view_mut().cast::<u16>()?.slice_mut(3..)?,
        0x4040,
    )?;
    assert_eq!(read(&stream, &buffer)?, [1.0, 3.0]);
    Ok(())
}

fn copies_go_in_every_direction(target: Target) -> Outcome {
    let (device, stream) = (target.device()?, target.stream()?);
    for len in [1, 4097, 3 * MIB + 1] {
        let data = pattern(len, len);
        let [mut first, mut second, mut last] = [(); 3].map(|()| device.pinned(len).unwrap());
        first.as_mut_slice()?.copy_from_slice(&data);
        stream.copy(&first, &mut second)?;
        let mut odd = stream.zeros(len + 1)?;
        stream.copy(&second, &mut odd.slice_mut(1..)?)?;
        stream.copy(&stream.duplicate(&odd.slice(1..)?)?, &mut last)?;
        assert!(last.as_slice()? == data && read(&stream, &last)? == data);
        stream.upload_into(&pattern(len, 0), &mut last)?;
        assert!(last.as_slice()? == pattern(len, 0));
        stream.fill(&mut last, 3)?;
        assert!(last.as_slice()? == vec![3; len]);
    }
    Ok(())
}

fn new_memory_is_zeroed_and_aligned(target: Target) -> Outcome {
    let (device, stream) = (target.device()?, target.stream()?);
    for _ in 0..3 {
        let (mut buffer, mut pinned) = (stream.zeros::<u8>(777)?, device.pinned::<u8>(777)?);
        assert!(read(&stream, &buffer)? == [0; 777] && pinned.as_slice()? == [0; 777]);
        assert!(buffer.as_ptr().addr().is_multiple_of(256));
        stream.fill(&mut buffer, 1)?;
        pinned.as_mut_slice()?.fill(1);
    }
    Ok(())
}

fn check_fill<T: Element + PartialEq + Debug>(stream: &Stream, value: T) -> Outcome {
    for len in [1, 3, 1025, 600_001] {
        let mut buffer = stream.zeros::<T>(len + 2)?;
        stream.fill(&mut buffer.slice_mut(1..=len)?, value)?;
        let mut expected = vec![value; len + 2];
        (expected[0], expected[len + 1]) = (T::zeroed(), T::zeroed());
        assert!(read(stream, &buffer)? == expected, "{len} of {value:?}");
    }
    Ok(())
}

fn fills_of_every_width(target: Target) -> Outcome {
    let stream = target.stream()?;
    check_fill(&stream, Bool::from(true))?;
    check_fill(&stream, bf16::from_f32(-1.5))?;
    check_fill(&stream, 0x0102_0102u32)?;
    check_fill(&stream, 0.1f32)?;
    check_fill(&stream, -1i64)?;
    check_fill(&stream, 0x0102_0304_0102_0304u64)
}

fn fills_with_64_bit_patterns(target: Target) -> Outcome {
    check_fill(&target.stream()?, 0.1f64)?;
    check_fill(&target.stream()?, 1u64)
}

fn a_download_reuses_a_vec(target: Target) -> Outcome {
    let stream = target.stream()?;
    let (buffer, roomy) = (stream.upload(&[1, 2, 3])?, vec![9; 10]);
    let address = roomy.as_ptr();
    let reused = stream.download_into(&buffer, roomy)?.wait()?;
    assert_eq!((reused.as_ptr(), &reused[..]), (address, &[1, 2, 3][..]));
    assert_eq!(stream.download_into(&buffer, vec![9])?.wait()?, [1, 2, 3]);
    Ok(())
}

fn foreign_memory_is_deleted_after_its_last_use(target: Target) -> Outcome {
    let (stream, reader) = (target.stream()?, target.stream()?);
    let (owner, (sender, deleted)) = (stream.upload(&[1u32, 2, 3])?, mpsc::channel());
    let memory = owner.as_ptr().cast_mut();
    // SAFETY: the deleter holds the owner, so nothing else uses the memory until it runs.
    let foreign =
        unsafe { stream.buffer_from_raw(memory, 3, move || sender.send(owner).unwrap()) }?;
    let gate = target.gate(&reader)?;
    let copy = reader.duplicate(&foreign)?;
    drop(foreign);
    stream.callback(|| ())?.wait()?;
    let early = deleted.try_recv();
    gate.assert_while_shut(early.is_err());
    gate.open();
    stream.fill(&mut early.or_else(|_| deleted.recv())?, 0)?;
    stream.synchronize()?;
    assert_eq!(read(&stream, &copy)?, [1, 2, 3]);
    Ok(())
}

fn the_deleter_runs_when_wrapping_fails(target: Target) -> Outcome {
    let stream = target.stream()?;
    for (address, len) in [(0, 1), (2, 1), (256, usize::MAX)] {
        let (sender, deleted) = mpsc::channel();
        let deleter = move || sender.send(()).unwrap();
        // SAFETY: each is refused before any use.
        let wrapped = unsafe { stream.buffer_from_raw(address as *mut u32, len, deleter) };
        assert_fails(wrapped, InvalidArgument, &["u32"]);
        deleted.recv()?;
    }
    Ok(())
}

fn everything_may_be_empty(target: Target) -> Outcome {
    let (device, stream) = (target.device()?, target.stream()?);
    let (mut empty, mut pinned) = (stream.upload::<f64>(&[])?, device.pinned::<f64>(0)?);
    let mut whole = stream.upload(&[1.0])?;
    stream.fill(&mut empty, 0.1)?;
    stream.fill(&mut whole.slice_mut(1..)?, 0.1)?;
    stream.copy(&empty, &mut pinned)?;
    stream.copy(&pinned, &mut whole.slice_mut(..0)?)?;
    pinned.idle().wait()?;
    assert!(pinned.as_mut_slice()?.is_empty());
    assert!(read(&stream, &stream.duplicate(&empty)?)?.is_empty());
    assert!(stream.upload_vec(Vec::<u8>::new())?.wait()?.is_empty());
    assert!(stream.download_into(&empty, vec![1.0])?.wait()?.is_empty());
    assert_eq!(read(&stream, &whole)?, [1.0]);
    Ok(())
}

fn lengths_that_overflow_are_errors(target: Target) -> Outcome {
    let (device, stream) = (target.device()?, target.stream()?);
    for len in [usize::MAX, (1 << 61) + 1, 1 << 60] {
        assert_fails(stream.zeros::<u64>(len), InvalidArgument, &["overflow"]);
        assert_fails(device.pinned::<u64>(len), InvalidArgument, &["overflow"]);
    }
    // Together, these overflow any count of bytes.
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for _ in 0..200 {
                    let most = stream.zeros::<u8>(isize::MAX as usize);
                    assert_fails(most, OutOfMemory, &["cannot allocate"]);
                }
            });
        }
    });
    assert_eq!(device.memory_stats().reserved, 0);
    assert_eq!(read(&stream, &stream.full(1, 1u8)?)?, [1]);
    Ok(())
}

fn the_tail_beyond_32_bits_is_right(target: Target) -> Outcome {
    const EDGE: usize = 1 << 32;
    let stream = target.stream()?;
    // SAFETY: only what is written below is read.
    let mut buffer = unsafe { stream.uninit::<u8>(EDGE + 8) }?;
    // On the host, touching all of it would take 4 GiB of memory.
    if target.is_host() {
        stream.fill(&mut buffer.slice_mut(..8)?, 1)?;
        stream.fill(&mut buffer.slice_mut(EDGE - 2..)?, 1)?;
    } else {
        stream.fill(&mut buffer, 1)?;
    }
    stream.upload_into(&[2, 3], &mut buffer.slice_mut(EDGE - 1..EDGE + 1)?)?;
    let (front, mut back) = buffer.split_at_mut(EDGE + 6)?;
    stream.copy(&front.slice(EDGE - 1..EDGE + 1)?, &mut back)?;
    let tail = read(&stream, &buffer.slice(EDGE - 2..)?)?;
    assert_eq!(tail, [1, 2, 3, 1, 1, 1, 1, 1, 2, 3]);
    assert_eq!(read(&stream, &buffer.slice(..8)?)?, [1; 8]);
    Ok(())
}
