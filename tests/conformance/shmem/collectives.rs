//! Broadcasts, gathers, exchanges and reductions, against plain loops.

use std::fmt::Debug;

use gpubridge::ErrorKind::InvalidArgument;
use gpubridge::shmem::Reduction::{Max, Min, Sum};
use gpubridge::shmem::World;
use gpubridge::{Bool, Element, Stream, bf16, f16};
use gpubridge_tests::{Case, Outcome, assert_fails, read};

use super::job::{
    A_FEW_LAYOUTS, EVERY_LAYOUT, Pe, assert_holds, in_layouts, on_pes, provider, symmetric,
};
use super::words;

pub fn cases() -> Vec<Case> {
    let everywhere = [
        on_pes!(copies_reach_every_pe),
        on_pes!(every_type_is_reduced),
    ];
    let elsewhere = [
        on_pes!(a_large_reduction_is_right_to_its_end),
        on_pes!(bad_shapes_and_types_are_refused),
    ];
    let mut cases = [
        in_layouts(EVERY_LAYOUT, everywhere),
        in_layouts(A_FEW_LAYOUTS, elsewhere),
    ]
    .concat();
    if provider() == "local" {
        let layouts = ["3-processes", "3-threads-kernels"];
        cases.extend(in_layouts(
            &layouts,
            [on_pes!(floats_are_reduced_as_promised)],
        ));
    }
    cases
}

/// Each result is a view with a zero on either side, which must stay.
fn copies_reach_every_pe(pe: &Pe) -> Outcome {
    let bytes = |rank: usize, len| -> Vec<u8> {
        (0..len)
            .map(|i: usize| ((i + 31 * rank) % 251) as u8 + 1)
            .collect()
    };
    pe.in_world(|world, stream| {
        for (margin, len) in [(1, 0), (1, 1), (16, 4096), (3, 9001)] {
            let all = len * pe.size;
            let padded = |data: Vec<u8>| [vec![0; margin], data, vec![0; margin]].concat();
            let from = symmetric(world, stream, &bytes(pe.rank, all))?;
            let mut to = world.zeros::<u8>(all + 2 * margin)?;
            let inner = margin..margin + all;

            world.all_gather(
                stream,
                &from.slice(..len)?,
                &mut to.slice_mut(inner.clone())?,
            )?;
            let gathered = (0..pe.size).flat_map(|rank| bytes(rank, len));
            assert_holds(stream, &to, &padded(gathered.collect()));

            world.all_to_all(stream, &from, &mut to.slice_mut(inner.clone())?)?;
            let parts =
                (0..pe.size).flat_map(|rank| bytes(rank, all)[pe.rank * len..][..len].to_vec());
            assert_holds(stream, &to, &padded(parts.collect()));

            for root in [0, pe.size - 1] {
                stream.copy(&from, &mut to.slice_mut(inner.clone())?)?;
                world.broadcast(stream, &mut to.slice_mut(inner.clone())?, root)?;
                assert_holds(stream, &to, &padded(bytes(root, all)));
            }
        }
        Ok(())
    })
}

/// `make` turns an exact integer into a `T`, wrapping round. `spread` scales the inputs.
fn reduce<T: Element + PartialOrd + Debug>(
    (pe, world, stream): (&Pe, &World, &Stream),
    spread: i128,
    make: fn(i128) -> T,
) -> Outcome {
    const LEN: usize = 2311;
    let input = |rank: usize, i: usize| (((i + rank * (1 + i / 5)) % 5) as i128 - 2) * spread;
    let own: Vec<T> = (0..LEN).map(|i| make(input(pe.rank, i))).collect();
    let mut data = world.zeros::<T>(LEN)?;
    for (reduction, range) in [
        (Sum, 0..LEN),
        (Sum, 7..7),
        (Sum, 5..6),
        (Min, 1..LEN - 1),
        (Max, 3..LEN - 2),
    ] {
        stream.upload_into(&own, &mut data)?;
        world.all_reduce(stream, &mut data.slice_mut(range.clone())?, reduction)?;
        let mut expected = own.clone();
        for i in range {
            let inputs = (0..pe.size).map(|rank| input(rank, i));
            expected[i] = match reduction {
                Sum => make(inputs.sum()),
                Min => inputs
                    .map(make)
                    .reduce(|a, b| if b < a { b } else { a })
                    .unwrap(),
                _ => inputs
                    .map(make)
                    .reduce(|a, b| if b > a { b } else { a })
                    .unwrap(),
            };
        }
        assert_holds(stream, &data, &expected);
    }
    Ok(())
}

fn every_type_is_reduced(pe: &Pe) -> Outcome {
    pe.in_world(|world, stream| {
        let job = (pe, world, stream);
        // Large enough for sums to wrap round, and for the top bit to matter.
        macro_rules! integers {
            ($($type:ty)+) => {$(
                reduce(job, (3 << (<$type>::BITS - 4)) + 1, |x| x as $type)?;
            )+};
        }
        integers!(i8 u8 i16 u16 i32 u32 i64 u64);
        reduce(job, 1, |x| f16::from_f32(x as f32 / 4.0))?;
        reduce(job, 1, |x| bf16::from_f32(x as f32 / 4.0))?;
        reduce(job, 4099, |x| x as f32 / 4.0)?;
        reduce(job, (1 << 40) + 1, |x| x as f64 / 4.0)
    })
}

fn a_large_reduction_is_right_to_its_end(pe: &Pe) -> Outcome {
    const LEN: usize = 600_001;
    pe.in_world(|world, stream| {
        let mut data = symmetric(world, stream, &words(pe.rank, LEN))?;
        world.all_reduce(stream, &mut data, Sum)?;
        let (size, ranks) = (pe.size as u32, (0..pe.size as u32).sum::<u32>());
        let expected: Vec<_> = (1..=LEN as u32).map(|i| (ranks << 24) + size * i).collect();
        assert_holds(stream, &data, &expected);
        Ok(())
    })
}

fn floats_are_reduced_as_promised(pe: &Pe) -> Outcome {
    pe.in_world(|world, stream| {
        // In the order of the ranks the small term is lost, in every PE's share.
        let mut data = symmetric(world, stream, &[[1.0f32, 1e9, -1e9][pe.rank]; 100])?;
        world.all_reduce(stream, &mut data, Sum)?;
        assert_holds(stream, &data, &[0.0; 100]);

        // Added up in f16, each 1 would be lost.
        let mut data = symmetric(world, stream, &[f16::from_f32([2048.0, 1.0, 1.0][pe.rank])])?;
        world.all_reduce(stream, &mut data, Sum)?;
        assert_holds(stream, &data, &[f16::from_f32(2050.0)]);

        for reduction in [Min, Max] {
            let mut own = [1.0f64; 3];
            own[pe.rank] = f64::NAN;
            let mut data = symmetric(world, stream, &own)?;
            world.all_reduce(stream, &mut data, reduction)?;
            assert!(read(stream, &data)?.iter().all(|x| x.is_nan()));
        }
        Ok(())
    })
}

fn bad_shapes_and_types_are_refused(pe: &Pe) -> Outcome {
    pe.in_world(|world, stream| {
        let (from, mut to) = (world.zeros::<u8>(7)?, world.zeros::<u8>(7)?);
        let refused = |result, word| drop(assert_fails::<()>(result, InvalidArgument, &[word]));
        refused(
            world.all_gather(stream, &from, &mut to),
            "destination has 7",
        );
        refused(world.all_to_all(stream, &from, &mut to), "do not divide");
        refused(
            world.all_reduce(stream, &mut stream.zeros::<f32>(4)?, Sum),
            "heap",
        );
        refused(
            world.all_reduce(stream, &mut world.zeros::<Bool>(4)?, Max),
            "can be reduced",
        );
        Ok(world.barrier(stream)?)
    })
}
