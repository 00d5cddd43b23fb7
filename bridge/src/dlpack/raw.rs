//! DLPack's C structures, version 1.1.

use std::ffi::c_void;

use crate::element::DType;

pub const MAJOR: u32 = 1;
/// The first with 8-bit floats.
pub const MINOR: u32 = 1;
pub const READ_ONLY: u64 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct DataType {
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
}

impl From<DType> for DataType {
    fn from(dtype: DType) -> Self {
        let code = match dtype {
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => 0,
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => 1,
            DType::F16 | DType::F32 | DType::F64 => 2,
            DType::BF16 => 4,
            DType::Bool => 6,
            DType::F8E4M3 => 10,
            DType::F8E5M2 => 12,
        };
        Self {
            code,
            bits: 8 * dtype.size() as u8,
            lanes: 1,
        }
    }
}

pub const CPU: i32 = 1;
/// Each GPU platform's `DLDeviceType`.
pub const GPUS: [(&str, i32); 2] = [("cuda", 2), ("rocm", 10)];

#[repr(C)]
pub struct Tensor {
    pub data: *mut c_void,
    pub device_type: i32,
    pub device_id: i32,
    pub ndim: i32,
    pub dtype: DataType,
    pub shape: *const i64,
    /// Null means row-major.
    pub strides: *const i64,
    pub byte_offset: usize,
}

/// `DLManagedTensorVersioned`. Only the fields up to `deleter` are the same in every major version.
#[repr(C)]
pub struct Versioned {
    pub major: u32,
    pub minor: u32,
    pub manager_ctx: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
    pub flags: u64,
    pub tensor: Tensor,
}

/// `DLManagedTensor`, from before version 1.
#[repr(C)]
pub struct Legacy {
    pub tensor: Tensor,
    pub manager_ctx: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
}
