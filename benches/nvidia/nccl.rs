//! NCCL's C API is used as its manual does, with a blocking communicator.

use std::ffi::c_void;

use anyhow::{Result, ensure};
use gpubridge::Device;
use gpubridge::collectives::{Communicator, Options, Reduction};

use crate::timing::{MAX_BYTES, SIZES, Timer};

type Handle = *mut c_void;
#[repr(C)]
struct Id([u8; 128]);
type Init = unsafe extern "C" fn(&mut Handle, i32, Id, i32) -> i32;
type End = unsafe extern "C" fn(Handle) -> i32;
type AllReduce = unsafe extern "C" fn(usize, usize, usize, i32, i32, Handle, Handle) -> i32;
type AllGather = unsafe extern "C" fn(usize, usize, usize, i32, Handle, Handle) -> i32;

const F32: i32 = 7;
const SUM: i32 = 0;

fn check(status: i32) -> Result<()> {
    ensure!(status == 0, "NCCL returned {status}");
    Ok(())
}

pub fn run(device: &Device, timer: &mut Timer) -> Result<()> {
    let (ranks, library) = (Communicator::init(device)?, crate::open(device, "nccl")?);
    let (stream, size) = (timer.stream.clone(), ranks.size());
    let mut id = match ranks.rank() {
        0 => stream.upload(&Communicator::make_id(device, &Options::new())?)?,
        _ => stream.zeros(size_of::<Id>())?,
    };
    ranks.broadcast(&stream, &mut id, 0)?;
    let id = Id(stream.download(&id)?.wait()?[..].try_into()?);
    let mut data = stream.zeros::<f32>(MAX_BYTES / 4)?;
    let mut all = stream.zeros::<f32>(size * data.len())?;
    let (from, to) = (data.as_ptr() as usize, all.as_ptr() as usize);

    // SAFETY: those are nccl.h's signatures, and the buffers outlive the work on them.
    unsafe {
        let all_reduce = library.get::<AllReduce>("ncclAllReduce")?;
        let all_gather = library.get::<AllGather>("ncclAllGather")?;
        let (mut bare, rank) = (std::ptr::null_mut(), ranks.rank() as i32);
        check(library.get::<Init>("ncclCommInitRank")?(
            &mut bare,
            size as i32,
            id,
            rank,
        ))?;
        for bytes in SIZES {
            let len = bytes / 4;
            let (mut data, mut all) = (data.slice_mut(..len)?, all.slice_mut(..size * len)?);
            timer.compare(
                "nccl/all_reduce",
                bytes,
                |stream| ranks.all_reduce(stream, &mut data, Reduction::Sum),
                |stream| check(all_reduce(from, from, len, F32, SUM, bare, stream)),
            )?;
            timer.compare(
                "nccl/all_gather",
                bytes,
                |stream| ranks.all_gather(stream, &data, &mut all),
                |stream| check(all_gather(from, to, len, F32, bare, stream)),
            )?;
        }
        check(library.get::<End>("ncclCommFinalize")?(bare))?;
        check(library.get::<End>("ncclCommDestroy")?(bare))?;
    }
    Ok(ranks.finalize()?)
}
