//! NVSHMEM's C API is called on the world's own buffers.

use std::ffi::c_void;

use anyhow::{Result, ensure};
use gpubridge::Device;
use gpubridge::shmem::{Options, Reduction, World};

use crate::timing::{MAX_BYTES, SIZES, Timer};

type Status = unsafe extern "C" fn() -> i32;
type Put = unsafe extern "C" fn(usize, usize, usize, i32, *mut c_void);
type Sum = unsafe extern "C" fn(i32, usize, usize, usize, *mut c_void) -> i32;

const TEAM_WORLD: i32 = 0;
/// PEs share a GPU without MPS. NVSHMEM's own reduction would end the process.
const LIMITED_SHARING: i32 = 3;

pub fn run(device: &Device, timer: &mut Timer) -> Result<()> {
    let world = World::init_with(device, Options::new().provider("nvshmem"))?;
    let library = crate::open(device, "nvshmem")?;
    let next = (world.rank() + 1) % world.size();
    let mut data = world.zeros::<f32>(MAX_BYTES / 4)?;
    let inbox = world.zeros::<f32>(data.len())?;
    let (from, to) = (data.as_ptr() as usize, inbox.as_ptr() as usize);

    // SAFETY: those are nvshmem.h's signatures, and the buffers outlive the work on them. One PE
    // writes each inbox, and nothing reads it.
    unsafe {
        let put = library.get::<Put>("nvshmemx_putmem_on_stream")?;
        let sum = library.get::<Sum>("nvshmemx_float_sum_reduce_on_stream")?;
        let can_reduce = library.get::<Status>("nvshmemid_init_status")?() != LIMITED_SHARING;
        for bytes in SIZES {
            let (mut data, inbox) = (data.slice_mut(..bytes / 4)?, inbox.slice(..bytes / 4)?);
            let ours = |stream: &_| world.put(stream, &data, &inbox, next);
            timer.compare("nvshmem/put", bytes, ours, |stream| {
                put(to, from, bytes, next as i32, stream);
                Ok(())
            })?;
            if can_reduce {
                let ours = |stream: &_| world.all_reduce(stream, &mut data, Reduction::Sum);
                timer.compare("nvshmem/all_reduce", bytes, ours, |stream| {
                    let status = sum(TEAM_WORLD, from, from, bytes / 4, stream);
                    ensure!(status == 0, "NVSHMEM returned {status}");
                    Ok(())
                })?;
            }
        }
    }
    drop((data, inbox));
    Ok(world.finalize()?)
}
