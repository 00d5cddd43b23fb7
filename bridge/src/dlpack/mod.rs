//! Tensors to and from other libraries through DLPack, with no copy.
//!
//! DLPack carries no event, so both sides name a stream. For one of the other library's, see
//! [`Device::stream_from_raw`].
//!
//! ```
//! use gpubridge::{Tensor, dlpack::ManagedTensor};
//! # let stream = gpubridge::Device::open("host")?.stream()?;
//! let ours = Tensor::new(stream.upload(&[1, 2, 3, 4, 5, 6])?, [2, 3])?;
//! let pointer = stream.export_dlpack(ours)?.wait()?.into_raw();
//!
//! // SAFETY: the pointer is a tensor that nobody else has, and is ready on this stream.
//! let back = unsafe { stream.import_dlpack::<i32>(ManagedTensor::from_raw(pointer)?) }?;
//! assert_eq!(back.shape(), [2, 3]);
//! # Ok::<(), gpubridge::Error>(())
//! ```

mod managed;
mod raw;

pub use managed::ManagedTensor;

use crate::cleanup::Deferred;
use crate::device::Device;
use crate::element::{DType, Element, size_in_bytes};
use crate::error::{Result, bail, during};
use crate::memory::{AsView, Buffer};
use crate::pending::Pending;
use crate::resource::Use;
use crate::stream::Stream;
use crate::tensor::{Layout, Tensor};

/// The device's `DLDevice`.
fn place(device: &Device) -> Result<(i32, i32)> {
    if device.description().uses_host_memory {
        return Ok((raw::CPU, 0));
    }
    let platform = device.platform().code_platform();
    match raw::GPUS.iter().find(|(name, _)| platform.ends_with(name)) {
        Some(&(_, kind)) => Ok((kind, device.ordinal() as i32)),
        None => bail!(Unsupported, "DLPack has no name for {device}"),
    }
}

/// A buffer that another library is using on `stream`.
struct Exported<T: Element> {
    buffer: Buffer<T>,
    stream: Stream,
}

impl<T: Element> Drop for Exported<T> {
    fn drop(&mut self) {
        // The memory is not reused until what that library queued has run. This fails only on a
        // lost device, which runs nothing.
        let _ = self.stream.submit(&mut [Use::write(&self.buffer.resource)]);
    }
}

impl Stream {
    /// Gives a tensor away, to be used on this stream.
    ///
    /// On a GPU the result is ready at once: the stream waits for earlier work on the tensor, and
    /// the receiver may call the deleter while its own work there is still queued. On the host, whose
    /// libraries have no streams, it is ready when the earlier work has run.
    ///
    /// A buffer that a graph also holds is copied, since a replay would change it under the receiver.
    pub fn export_dlpack<T: Element>(
        &self,
        tensor: Tensor<Buffer<T>>,
    ) -> Result<Pending<ManagedTensor>> {
        during("exporting a tensor", || {
            self.refuse_capture("the export of a tensor")?;
            let (device_type, device_id) = place(self.device())?;
            let Tensor {
                storage: buffer,
                dtype,
                layout,
            } = tensor;
            layout.check_within(buffer.as_view().span, size_of::<T>(), dtype)?;
            let buffer = if buffer.resource.is_shared() {
                self.duplicate(&buffer)?
            } else {
                buffer
            };
            let ready = self.submit(&mut [Use::write(&buffer.resource)])?.finish();

            let layout = Box::new(layout);
            let described = raw::Tensor {
                data: buffer.as_ptr().cast_mut().cast(),
                device_type,
                device_id,
                ndim: layout.rank as i32,
                dtype: dtype.into(),
                shape: layout.shape.as_ptr().cast(),
                strides: layout.strides.as_ptr().cast(),
                byte_offset: 0,
            };
            // Deferred, since the deleter may be called from an op that has the stream locked.
            let exported = Deferred::new(Exported {
                buffer,
                stream: self.clone(),
            });
            let managed = ManagedTensor::new(described, (layout, exported));
            if device_type == raw::CPU {
                return Ok(Pending::after(ready, || Ok(managed)));
            }
            Ok(Pending::ready(Ok(managed)))
        })
    }

    /// Takes another library's tensor. Its deleter runs, on a thread of gpubridge's, once the result
    /// has been dropped and the work that uses it has run; or at once, if this fails.
    ///
    /// `T` is its element type, or `u8` for whichever it has, as in [`Tensor::from_bytes`].
    ///
    /// # Safety
    /// The tensor is ready in this stream's order. Until the deleter runs, nothing else writes to it,
    /// or reads it while our work writes. If it [is read-only](ManagedTensor::is_read_only), or
    /// its strides skip memory that is in other use, our work does not write to that.
    pub unsafe fn import_dlpack<T: Element>(
        &self,
        managed: ManagedTensor,
    ) -> Result<Tensor<Buffer<T>>> {
        during("importing a tensor", || {
            let described = managed.tensor();
            let is_here = match place(self.device())? {
                (raw::CPU, _) => described.device_type == raw::CPU,
                gpu => gpu == (described.device_type, described.device_id),
            };
            if !is_here {
                let kind = || format!("DLPack's device type {}", described.device_type);
                bail!(
                    InvalidArgument,
                    "it is on {}, but the stream is on {}",
                    managed.device_name().unwrap_or_else(kind),
                    self.device()
                );
            }
            let Some(dtype) = managed.dtype() else {
                let raw::DataType { code, bits, lanes } = described.dtype;
                bail!(
                    Unsupported,
                    "its type (code {code}, {bits} bits, {lanes} lanes) is none of gpubridge's"
                );
            };
            if ![dtype, DType::U8].contains(&T::DTYPE) {
                bail!(InvalidArgument, "it holds {dtype}, not {}", T::DTYPE);
            }
            // SAFETY: `ManagedTensor` holds a valid description.
            let layout = unsafe { read_layout(described) }?;
            let address = described.data.wrapping_byte_add(described.byte_offset);
            let len = size_in_bytes(dtype, layout.extent)? / size_of::<T>();
            if len > 0 && !address.addr().is_multiple_of(dtype.size()) {
                bail!(InvalidArgument, "{address:p} is not aligned for {dtype}");
            }
            // An empty tensor's address may be anything.
            let address = if len > 0 {
                address.cast()
            } else {
                std::ptr::null_mut()
            };
            // SAFETY: as the caller vouches, and the layout spans `len` elements.
            let storage = unsafe { self.buffer_from_raw(address, len, move || drop(managed)) }?;
            Ok(Tensor {
                storage,
                dtype,
                layout,
            })
        })
    }
}

/// # Safety
/// The shape, and the strides unless they are null, have `ndim` entries.
unsafe fn read_layout(tensor: &raw::Tensor) -> Result<Layout> {
    let read = |axes: *const i64| -> Vec<i64> {
        // SAFETY: as the caller vouches.
        (0..tensor.ndim)
            .map(|axis| unsafe { *axes.offset(axis as isize) })
            .collect()
    };
    let shape = read(tensor.shape);
    let Ok(sizes) = shape
        .iter()
        .map(|&size| size.try_into())
        .collect::<Result<Vec<usize>, _>>()
    else {
        bail!(InvalidArgument, "{shape:?} is not a shape");
    };
    if tensor.strides.is_null() || sizes.contains(&0) {
        return Layout::contiguous(&sizes);
    }
    let strides = read(tensor.strides);
    // A step that is never taken may be anything.
    let steps = strides.iter().zip(&sizes).map(|(&stride, &size)| {
        if size == 1 {
            Ok(stride.max(0) as usize)
        } else {
            stride.try_into()
        }
    });
    match steps.collect::<Result<Vec<usize>, _>>() {
        Ok(steps) => Layout::strided(&sizes, &steps),
        Err(_) => bail!(
            Unsupported,
            "its strides {strides:?} go backwards; export a contiguous copy"
        ),
    }
}
