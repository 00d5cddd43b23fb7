use std::fmt;

use bytesize::ByteSize;
use gpubridge_demos::DeviceInfo;
use serde::Serialize;

use crate::timings::Timings;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub device: DeviceInfo,
    pub provider: String,
    pub pes: usize,
    pub verified: bool,
    pub ring_verified: bool,
    pub gemm_verified: bool,
    #[serde(flatten)]
    pub timings: Timings,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = |is_right| if is_right { "right" } else { "WRONG" };
        writeln!(f, "device      {}", self.device)?;
        writeln!(f, "PEs         {}, through {}", self.pes, self.provider)?;
        writeln!(f, "ring put    {}", verdict(self.ring_verified))?;
        writeln!(f, "split GEMM  {}", verdict(self.gemm_verified))?;
        writeln!(f, "barrier     {:.2} us", self.timings.barrier_us)?;
        writeln!(
            f,
            "\n      size  put round trip us  put GB/s  all-reduce us"
        )?;
        for size in &self.timings.sizes {
            writeln!(
                f,
                "{:>10}  {:17.2}  {:8.2}  {:13.2}  {}",
                ByteSize(size.bytes).to_string(),
                size.put_round_trip_us,
                size.put_gb_per_s,
                size.all_reduce_us,
                verdict(size.verified)
            )?;
        }
        Ok(())
    }
}
