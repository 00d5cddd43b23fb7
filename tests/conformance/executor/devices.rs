//! Several devices.

use gpubridge::ErrorKind::{InvalidArgument, NotCapturable, Unsupported};
use gpubridge::blas::Gemm;
use gpubridge::{Device, Launch};
use gpubridge_standin::Scope;
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case, read};

use super::{kernel, pattern};

pub fn cases() -> Vec<Case> {
    vec![
        case!(copies_between_devices_are_ordered).devices(2),
        case!(copies_need_no_peer_access)
            .standin()
            .env("GPUBRIDGE_STANDIN_PEER", "0"),
        case!(peer_access_is_enabled_once).standin(),
        case!(events_cross_devices).devices(2),
        case!(handles_of_another_device_are_refused).devices(2),
        case!(platforms_do_not_mix).only("cuda"),
        case!(the_second_device_leaves_the_first_alone).standin(),
    ]
}

fn copies_between_devices_are_ordered(target: Target) -> Outcome {
    let (near, far) = (target.stream()?, target.device_at(1)?.stream()?);
    let data = pattern(100_000, 1);
    for copier in [&near, &far] {
        let (mut source, mut copy) = (near.zeros(data.len())?, far.zeros(data.len())?);
        let gate = target.gate(&near)?;
        near.upload_into(&data, &mut source)?;
        copier.copy(&source, &mut copy)?;
        near.fill(&mut source, 0)?;
        let (there, back) = (
            far.download(&copy)?,
            near.download(&near.duplicate(&copy)?)?,
        );
        gate.open();
        assert!(there.wait()? == data && back.wait()? == data);
    }
    let mut pinned = near.device().pinned(2)?;
    far.copy(&far.full(2, 7u8)?, &mut pinned)?;
    assert_eq!(pinned.as_slice()?, [7, 7]);
    Ok(())
}

fn copies_need_no_peer_access(target: Target) -> Outcome {
    assert!(!target.device()?.enable_peer_access(&target.device_at(1)?)?);
    copies_between_devices_are_ordered(target)
}

fn peer_access_is_enabled_once(target: Target) -> Outcome {
    copies_between_devices_are_ordered(target)?;
    assert!(target.device()?.enable_peer_access(&target.device_at(1)?)?);
    let calls = target.standin().unwrap().calls(Scope::Process);
    assert_eq!(
        calls.of("cuCtxEnablePeerAccess"),
        2,
        "one for each direction"
    );
    Ok(())
}

fn events_cross_devices(target: Target) -> Outcome {
    let (near, far) = (target.stream()?, target.device_at(1)?.stream()?);
    let gate = target.gate(&far)?;
    near.wait_for(&far.record()?)?;
    let after = near.record()?;
    target.stream()?.synchronize()?;
    gate.assert_while_shut(!after.is_complete()? && !after.is_complete()?);
    gate.open();
    Ok(after.wait()?)
}

fn handles_of_another_device_are_refused(target: Target) -> Outcome {
    let (stream, other) = (target.stream()?, target.device_at(1)?);
    let (own, mut foreign) = (stream.zeros::<f32>(1)?, other.stream()?.zeros::<f32>(1)?);
    let (trap, (graph, ())) = (kernel(&other, "trap_at")?, other.capture(|_| Ok(()))?);
    for result in [
        stream.fill(&mut foreign, 1.0),
        stream.upload_into(&[1.0], &mut foreign),
        stream.download(&foreign).map(drop),
        stream.copy(&stream.device().pinned(1)?, &mut foreign),
        stream.gemm(Gemm::new(1, 1, 1), &own, &own, &mut foreign),
        stream.replay(&graph),
        // SAFETY: this is the kernel's parameter.
        unsafe { stream.launch(&trap, Launch::covering(1, 1), (0u32,)) },
    ] {
        assert_fails(result, InvalidArgument, &[other.name()]);
    }
    let captured = stream.device().capture(|stream| stream.duplicate(&foreign));
    assert_fails(captured, NotCapturable, &["another device"]);
    assert_eq!(read(&other.stream()?, &foreign)?, [0.0]);
    Ok(())
}

fn platforms_do_not_mix(target: Target) -> Outcome {
    let (gpu, host) = (target.stream()?, Device::open("host")?.stream()?);
    for (own, other) in [(&gpu, &host), (&host, &gpu)] {
        assert_fails(
            own.duplicate(&other.zeros::<u8>(1)?),
            Unsupported,
            &["download"],
        );
        assert_fails(
            own.wait_for(&other.record()?),
            Unsupported,
            &["on the host"],
        );
        assert!(!own.device().enable_peer_access(other.device())?);
    }
    Ok(())
}

fn the_second_device_leaves_the_first_alone(target: Target) -> Outcome {
    let (standin, device) = (target.standin().unwrap(), target.device_at(1)?);
    let stream = device.stream()?;
    device.platform().devices()?;
    let (x, mut c) = (
        stream.upload_vec(vec![1.0f64])?.wait()?,
        stream.full(1, 0.1)?,
    );
    stream.gemm(Gemm::new(1, 1, 1), &x, &x, &mut c)?;
    assert_eq!(read(&stream, &x)?, [1.0]);
    stream.callback(|| drop((x, c)))?.wait()?;
    device.trim_memory()?;
    assert_eq!(
        [0, 1].map(|index| standin.primary_context_active(index)),
        [false, true]
    );
    Ok(())
}
