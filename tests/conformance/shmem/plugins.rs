//! Symmetric memory from C++ ops and from kernels. plugins/shmem has them.

use gpubridge::ErrorKind::InvalidArgument;
use gpubridge::{Device, Kernel, Launch, Library, Result};
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case};

use super::job::{A_FEW_LAYOUTS, EVERY_LAYOUT, Pe, assert_holds, in_layouts, on_pes, symmetric};
use super::words;

pub fn cases() -> Vec<Case> {
    let everywhere = [
        on_pes!(an_op_makes_every_call),
        on_pes!(a_kernel_makes_every_call),
    ];
    let elsewhere = [
        on_pes!(code_from_anywhere_sees_one_heap),
        on_pes!(an_op_refuses_other_memory),
    ];
    [
        in_layouts(EVERY_LAYOUT, everywhere),
        in_layouts(A_FEW_LAYOUTS, elsewhere),
        vec![case!(use_before_init_is_an_error).isolated()],
    ]
    .concat()
}

pub fn library() -> Result<Library> {
    crate::ops::load(include_bytes!(concat!(env!("OUT_DIR"), "/libring.so")))
}

pub fn raw_ring(device: &Device) -> Result<Kernel> {
    // SAFETY: it is the suite's own.
    unsafe { device.load_module(gpubridge::include_module!("ring_module")) }?.kernel("shmem_ring")
}

fn an_op_makes_every_call(pe: &Pe) -> Outcome {
    let input =
        |rank: usize| -> Vec<i32> { (0..pe.size).map(|i| (1000 * rank + i) as i32).collect() };
    let by_rank = |entry: &dyn Fn(usize) -> i32| (0..pe.size).map(entry).collect();
    pe.in_world(|world, stream| {
        let (mut table, signals) = (world.zeros::<i32>(7 * pe.size)?, world.signals(1)?);
        stream.upload_into(&input(pe.rank), &mut table.slice_mut(..pe.size)?)?;
        stream.call(&pe.device.op("shmem.calls")?, (&mut table, &signals))?;
        let rows = [
            input(pe.size - 1),
            input(pe.previous),
            input(pe.previous),
            input(pe.next),
            by_rank(&|rank| input(rank)[0]),
            by_rank(&|rank| input(rank)[pe.rank]),
            by_rank(&|i| (0..pe.size).map(|rank| input(rank)[i]).sum()),
        ];
        assert_holds(stream, &table, &rows.concat());
        Ok(())
    })
}

fn a_kernel_makes_every_call(pe: &Pe) -> Outcome {
    const LEN: usize = 3001;
    pe.in_world(|world, stream| {
        let (source, signals) = (
            symmetric(world, stream, &words(pe.rank, LEN))?,
            world.signals(1)?,
        );
        let (mut copy, mut facts) = (stream.zeros::<u32>(LEN)?, stream.zeros::<u64>(8)?);
        world.barrier(stream)?;
        stream.call(
            &pe.device.op("linked.tour")?,
            (&mut copy, &source, &signals, &mut facts),
        )?;
        world.barrier(stream)?;
        let theirs = words(pe.next, LEN);
        let (rank, size, last) = (pe.rank as u64, pe.size as u64, theirs[LEN - 1].into());
        assert_holds(stream, &copy, &theirs);
        assert_holds(stream, &facts, &[rank, size, last, last, 0, 7, 1, 0]);
        Ok(())
    })
}

/// A linked op, and libraries and modules from before and after init, share an inbox and a counter.
fn code_from_anywhere_sees_one_heap(pe: &Pe) -> Outcome {
    const LEN: usize = 1027;
    let device = &pe.device;
    let (early_op, early_kernel) = (library()?.op(device, "loaded.ring")?, raw_ring(device)?);
    pe.in_world(|world, stream| {
        let ops = [
            device.op("linked.ring")?,
            early_op,
            library()?.op(device, "loaded.ring")?,
        ];
        let kernels = [early_kernel, raw_ring(device)?];
        // Loading code may wait for running kernels, such as another thread's that waits for this.
        pe.meet("loaded");
        let (mut inbox, arrived) = (world.zeros::<u32>(LEN)?, world.signals(1)?);
        for index in 0..ops.len() + kernels.len() {
            let data = stream.upload(&words(pe.rank + 7 * index, LEN))?;
            let (to, round) = (pe.next as i32, index as u64 + 1);
            world.barrier(stream)?;
            match ops.get(index) {
                Some(op) => drop(stream.call(op, (&mut inbox, &data, &arrived, to, round))?),
                // SAFETY: the buffers are this long, and the barrier says that the inbox is free.
                None => unsafe {
                    let arguments = (&mut inbox, &data, LEN as u64, &arrived, to, round);
                    stream.launch(
                        &kernels[index - ops.len()],
                        Launch::covering(64, 64),
                        arguments,
                    )?;
                },
            }
            assert_holds(stream, &inbox, &words(pe.previous + 7 * index, LEN));
        }
        pe.meet("no kernel waits");
        Ok(())
    })
}

fn an_op_refuses_other_memory(pe: &Pe) -> Outcome {
    pe.in_world(|world, stream| {
        let (mut ordinary, signals) = (stream.zeros::<i32>(7 * pe.size)?, world.signals(1)?);
        let called = stream.call(&pe.device.op("shmem.calls")?, (&mut ordinary, &signals));
        assert_fails(called, InvalidArgument, &["needs symmetric memory"]);
        let mut data = world.zeros::<i32>(pe.size)?;
        let called = stream.call(&pe.device.op("shmem.all_to_all_in_place")?, (&mut data,));
        assert_fails(called, InvalidArgument, &["overlap"]);
        Ok(())
    })
}

fn use_before_init_is_an_error(target: Target) -> Outcome {
    let (device, stream) = (target.device()?, target.stream()?);
    let (mut inbox, data) = (stream.zeros::<u32>(4)?, stream.zeros::<u32>(4)?);
    let (word, cure) = (stream.zeros::<u64>(1)?, ["World::init"]);
    for op in [
        device.op("linked.ring")?,
        library()?.op(&device, "loaded.ring")?,
    ] {
        assert_fails(
            stream.call(&op, (&mut inbox, &data, &word, 0, 1u64)),
            InvalidArgument,
            &cure,
        );
    }
    let arguments = (&mut inbox, &data, 4u64, &word, 0, 1u64);
    // SAFETY: it is not launched.
    let launched =
        unsafe { stream.launch(&raw_ring(&device)?, Launch::covering(64, 64), arguments) };
    assert_fails(launched, InvalidArgument, &cure);
    Ok(stream.synchronize()?)
}
