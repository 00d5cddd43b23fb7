use std::{rc::Rc, sync::Arc};

use gpubridge::{Buffer, Stream, View, ViewMut, blas::Gemm};

fn something_shared_is_written(stream: &Stream, x: Buffer<u8>, mut view: View<'_, u8>) {
    stream.fill(&mut view, 0); //~ E0277
    stream.fill(&mut &x, 0); //~ E0277
    stream.fill(&mut Arc::new(x), 0); //~ E0277
}

fn a_writer_is_cloned(x: Buffer<u8>, view: ViewMut<'_, u8>) {
    x.clone(); //~ E0599
    view.clone(); //~ E0599
}

fn elements_are_not_plain(stream: &Stream, view: View<'_, u8>) {
    stream.upload(&[String::new()]); //~ E0277
    stream.upload(&[&1u8]); //~ E0277
    stream.zeros::<bool>(1); //~ E0277
    view.cast::<char>(); //~ E0277
}

fn element_types_differ(stream: &Stream, x: Buffer<u8>, mut y: Buffer<u8>, mut z: Buffer<f32>) {
    stream.copy(&x, &mut z); //~ E0271
    stream.gemm(Gemm::new(1, 1, 1), &x, &x, &mut y); //~ E0277
}

fn a_callback_is_not_send(stream: &Stream, local: Rc<u8>) {
    stream.callback(move || drop(local)); //~ E0277
}
