//! Futures under tokio.

use std::task::{Context, Waker};
use std::time::Duration;

use gpubridge_tests::{Case, Outcome, Target, case, eventually, read};
use tokio::runtime::{Builder, Runtime};

use super::{MIB, pattern};

/// One of each way that a download can take.
const SIZES: [usize; 3] = [100, 5 * MIB, 17 * MIB];

pub fn cases() -> Vec<Case> {
    vec![
        case!(handles_move_between_64_tasks),
        case!(abandoned_futures_free_nothing_early).isolated(),
        case!(a_single_threaded_runtime_keeps_ticking).isolated(),
        case!(a_download_progresses_unpolled),
    ]
}

fn single_threaded() -> std::io::Result<Runtime> {
    Builder::new_current_thread().enable_time().build()
}

fn handles_move_between_64_tasks(target: Target) -> Outcome {
    let shared = target.stream()?;
    let runtime = Builder::new_multi_thread().worker_threads(4).build()?;
    let tasks = (0..64).map(|index| {
        let shared = shared.clone();
        runtime.spawn(async move {
            let (own, data) = (target.stream()?, pattern(1 + 3001 * index, index));
            let mut buffer = own.upload_vec(data.clone())?.await?;
            for _ in 0..4 {
                let (own, shared) = (own.clone(), shared.clone());
                let step = async move {
                    let copy = shared.duplicate(&own.duplicate(&buffer)?)?;
                    own.record()?.await.map(|()| copy)
                };
                buffer = tokio::spawn(step).await??;
            }
            assert!(own.download(&buffer)?.await? == data);
            anyhow::Ok((own.record()?, own.download(&buffer)?, buffer, own))
        })
    });
    let mut handles = Vec::new();
    for task in tasks.collect::<Vec<_>>() {
        handles.push(runtime.block_on(task)??);
    }
    drop(runtime);
    std::thread::spawn(|| drop(handles)).join().unwrap();
    Ok(shared.synchronize()?)
}

fn abandoned_futures_free_nothing_early(target: Target) -> Outcome {
    let (stream, other, runtime) = (target.stream()?, target.stream()?, single_threaded()?);
    for len in SIZES {
        let source = stream.upload(&pattern(len, 1))?;
        let gate = target.gate(&stream)?;
        runtime.block_on(async {
            let timed_out = tokio::time::timeout(Duration::ZERO, stream.download(&source)?).await;
            gate.assert_while_shut(timed_out.is_err());

            let task = tokio::spawn(stream.download(&source)?);
            tokio::task::yield_now().await;
            task.abort();
            gate.assert_while_shut(task.await.is_err_and(|error| error.is_cancelled()));
            anyhow::Ok(())
        })?;
        let mut forgotten = Box::pin(stream.download(&source)?);
        let polled = forgotten
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()));
        gate.assert_while_shut(polled.is_pending());
        std::mem::forget(forgotten);
        let kept = stream.download(&source)?;

        // These would take over whatever had been freed, on the host and on the device.
        drop(source);
        let bystanders = [(); 3].map(|()| vec![9u8; len]);
        let on_device = other.upload(&bystanders[0])?;
        gate.open();
        assert!(kept.wait()? == pattern(len, 1));
        let nines = vec![9; len];
        assert!(bystanders.iter().all(|bytes| *bytes == nines));
        assert!(read(&other, &on_device)? == nines);
    }
    Ok(())
}

/// Only the runtime's one thread can open the gate, so a call or a poll that blocked would hang.
fn a_single_threaded_runtime_keeps_ticking(target: Target) -> Outcome {
    let (stream, runtime) = (target.stream()?, single_threaded()?);
    for len in SIZES {
        let source = stream.upload(&pattern(len, 2))?;
        let mut pinned = target.device()?.pinned(len)?;
        let gate = target.gate(&stream)?;
        stream.copy(&source, &mut pinned)?;
        let (downloaded, uploaded, idle, event, called, timed, ()) = runtime.block_on(async {
            let ticker = async {
                for _ in 0..5 {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                gate.open();
            };
            let download = stream.download(&source)?;
            drop(source);
            let (upload, event) = (stream.upload_vec(pattern(len, 3))?, stream.record()?);
            let (callback, timer) = (stream.callback(|| ())?, stream.timer()?.stop()?);
            let idle = pinned.idle();
            anyhow::Ok(tokio::join!(
                download, upload, idle, event, callback, timer, ticker
            ))
        })?;
        idle.and(event).and(called).and(timed)?;
        assert!(downloaded? == pattern(len, 2) && pinned.as_slice()? == pattern(len, 2));
        assert!(read(&stream, &uploaded?)? == pattern(len, 3));
    }
    Ok(())
}

fn a_download_progresses_unpolled(target: Target) -> Outcome {
    let stream = target.stream()?;
    for len in SIZES {
        let pending = stream.download(&stream.full(len, 4u8)?)?;
        eventually(|| pending.is_ready());
        assert!(pending.wait()? == vec![4; len]);
    }
    Ok(())
}
