use std::ptr::null_mut;

use gpubridge::{Device, Kernel, Launch, Stream};

fn unsafe_calls_need_a_block(device: &Device, stream: &Stream, kernel: &Kernel) {
    device.load_module(&[]); //~ E0133
    device.raw_context(); //~ E0133
    device.stream_from_raw(null_mut(), ()); //~ E0133
    stream.raw_stream(); //~ E0133
    stream.with_raw((), |_, _| ()); //~ E0133
    stream.uninit::<u8>(1); //~ E0133
    stream.buffer_from_raw(null_mut::<u8>(), 0, || ()); //~ E0133
    stream.launch(kernel, Launch::covering(1, 1), ()); //~ E0133
}
