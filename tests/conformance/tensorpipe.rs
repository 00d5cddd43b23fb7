//! TensorPipe, on loopback.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use gpubridge::tensorpipe::{Endpoint, Listener, Options, Outgoing, Pipe};
use gpubridge::{AsView, DType, Device, ErrorKind, Tensor};
use gpubridge_tests::{Case, Outcome, Target, assert_fails, case, read};

pub fn cases() -> Vec<Case> {
    [
        case!(tensors_keep_their_types_and_shapes_on_every_route),
        case!(messages_follow_their_work_and_each_other),
        case!(a_graph_cannot_change_a_message),
        case!(an_abandoned_receive_loses_nothing),
        case!(large_messages_are_refused_before_any_allocation),
        case!(bad_addresses_and_options_are_errors),
        case!(another_process_is_heard_until_it_is_killed),
    ]
    // TensorPipe calls the real CUDA runtime.
    .map(|case| case.computes().isolated())
    .into()
}

const ANY_PORT: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 0);

/// A client, and a server with these options.
fn pair(device: &Device, options: Options) -> gpubridge::Result<(Pipe, Pipe)> {
    let listener = Endpoint::with_options(device, options)?.listen(ANY_PORT)?;
    let client = Endpoint::new(device)?.connect(listener.address())?;
    Ok((client, listener.accept().wait()?))
}

fn tensors_keep_their_types_and_shapes_on_every_route(target: Target) -> Outcome {
    let (stream, host) = (target.stream()?, Device::open("host")?.stream()?);
    let large: Vec<u32> = (0..3_000_001).collect();
    for excluded in [
        &[][..],
        &["cma", "cuda_xth"],
        &["shm", "ibv", "cma", "cuda_xth", "cuda_ipc", "cuda_gdr"],
    ] {
        let options = excluded
            .iter()
            .fold(Options::new(), |options, route| options.without(route));
        let routes = Endpoint::with_options(stream.device(), options.clone())?.routes();
        assert_eq!(routes.contains(&"shm".into()), !excluded.contains(&"shm"));
        let (client, server) = pair(stream.device(), options)?;
        for (from, to) in [(&client, &server), (&server, &client)] {
            let message = Outgoing::new(*b"\0\xff")
                .tensor(Tensor::new(stream.upload(&[1i16, 2, 3, 4, 5, 6])?, [2, 3])?)
                .tensor(stream.zeros::<f32>(0)?)
                .tensor(stream.upload(&large)?)
                .tensor(host.upload(&[9u8])?);
            let sent = from.send(message)?;
            let message = to.receive().wait()?;
            sent.wait()?;
            assert_eq!(message.metadata, b"\0\xff");
            let [matrix, empty, long, byte] = &message.tensors[..] else {
                panic!("{message:?}")
            };
            assert_eq!((matrix.dtype(), matrix.shape()), (DType::I16, &[2, 3][..]));
            assert_eq!(
                read(&stream, &matrix.storage().as_view().cast::<i16>()?)?,
                [1, 2, 3, 4, 5, 6]
            );
            assert_eq!((empty.dtype(), empty.len()), (DType::F32, 0));
            assert!(read(&stream, &long.storage().as_view().cast::<u32>()?)? == large);
            assert_eq!(read(&stream, byte.storage())?, [9]);
        }
    }
    Ok(())
}

fn messages_follow_their_work_and_each_other(target: Target) -> Outcome {
    let (slow, quick) = (target.stream()?, target.stream()?);
    let (client, server) = pair(slow.device(), Options::new())?;
    let gate = target.gate(&slow)?;
    let first = client.send(Outgoing::default().tensor(slow.full(3, 1u8)?))?;
    drop(client.send(Outgoing::default().tensor(quick.full(3, 2u8)?))?);
    drop(client);
    gate.assert_while_shut(!first.is_ready());
    drop(gate);
    for value in [1, 2] {
        assert_eq!(
            read(&quick, server.receive().wait()?.tensors[0].storage())?,
            [value; 3]
        );
    }
    assert_fails(server.receive().wait(), ErrorKind::PeerFailure, &["gone"]);
    Ok(())
}

fn a_graph_cannot_change_a_message(target: Target) -> Outcome {
    let stream = target.stream()?;
    let (client, server) = pair(stream.device(), Options::new())?;
    let mut buffer = stream.full(1 << 20, 1u8)?;
    let (graph, ()) = stream
        .device()
        .capture(|stream| stream.fill(&mut buffer, 2))?;
    let sent = client.send(Outgoing::default().tensor(Arc::new(buffer)))?;
    stream.replay(&graph)?;
    stream.synchronize()?;
    assert!(read(&stream, server.receive().wait()?.tensors[0].storage())? == [1; 1 << 20]);
    Ok(sent.wait()?)
}

fn an_abandoned_receive_loses_nothing(target: Target) -> Outcome {
    let (client, server) = pair(&target.device()?, Options::new())?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()?;
    runtime.block_on(async {
        for index in 0..20 {
            assert!(
                tokio::time::timeout(Duration::from_millis(1), server.receive())
                    .await
                    .is_err()
            );
            client.send(Outgoing::new([index]))?.await?;
            assert_eq!(server.receive().await?.metadata, [index]);
        }
        Ok(())
    })
}

fn large_messages_are_refused_before_any_allocation(target: Target) -> Outcome {
    let stream = target.stream()?;
    let (client, server) = pair(stream.device(), Options::new().max_message_bytes(4096))?;
    let large = Arc::new(stream.zeros::<u8>(4097)?);
    let message = || Outgoing::default().tensor(Arc::clone(&large));
    assert_fails(
        server.send(message()),
        ErrorKind::InvalidArgument,
        &["4097", "4096"],
    );

    let allocations = stream.device().memory_stats().allocations;
    let sent = client.send(message())?;
    assert_fails(
        server.receive().wait(),
        ErrorKind::InvalidArgument,
        &["4097", "max_message_bytes"],
    );
    assert_eq!(stream.device().memory_stats().allocations, allocations);
    assert_fails(sent.wait(), ErrorKind::PeerFailure, &[]);
    assert_fails(server.receive().wait(), ErrorKind::PeerFailure, &[]);
    Ok(())
}

fn bad_addresses_and_options_are_errors(target: Target) -> Outcome {
    let (device, stream) = (target.device()?, target.stream()?);
    let endpoint = Endpoint::new(&device)?;
    let libraries = gpubridge::Platform::named("host")?.libraries();
    let listed = libraries.into_iter().find(|each| each.name == "TensorPipe");
    assert!(listed.unwrap().status?.0.ends_with("libtorch_cpu.so"));
    let taken = std::net::TcpListener::bind(ANY_PORT)?;
    let address = taken.local_addr()?;
    assert_fails(
        endpoint.listen(address),
        ErrorKind::Unavailable,
        &["in use"],
    );
    drop(taken);
    let unheard = endpoint.connect(address)?;
    assert_fails(
        unheard.receive().wait(),
        ErrorKind::PeerFailure,
        &["never reached"],
    );
    assert_fails(
        unheard.send(Outgoing::default())?.wait(),
        ErrorKind::PeerFailure,
        &[],
    );

    let transposed = Tensor::new(stream.zeros::<u8>(6)?, [2, 3])?.transpose(0, 1)?;
    assert_fails(
        unheard.send(Outgoing::default().tensor(transposed)),
        ErrorKind::InvalidArgument,
        &["contiguous"],
    );
    assert_fails(
        Endpoint::with_options(&device, Options::new().without("uv")),
        ErrorKind::InvalidArgument,
        &["`uv`"],
    );
    Ok(())
}

fn echo_once(listener: &Listener) -> Outcome {
    println!("{}", listener.address());
    let pipe = listener.accept().wait()?;
    let tensor = pipe.receive().wait()?.tensors.remove(0);
    pipe.send(Outgoing::default().tensor(tensor))?.wait()?;
    // Until it is killed, or its parent has gone.
    Ok(std::io::stdin().read_line(&mut String::new()).map(drop)?)
}

fn another_process_is_heard_until_it_is_killed(target: Target) -> Outcome {
    const SERVER: &str = "GPUBRIDGE_TEST_PIPE_SERVER";
    let stream = target.stream()?;
    let endpoint = Endpoint::new(stream.device())?;
    if std::env::var_os(SERVER).is_some() {
        return echo_once(&endpoint.listen(ANY_PORT)?);
    }
    // An isolated case's environment names the case, so the child runs this one too.
    let mut server = Command::new(std::env::current_exe()?)
        .env(SERVER, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut address = String::new();
    BufReader::new(server.stdout.take().unwrap()).read_line(&mut address)?;
    let pipe = endpoint.connect(address.trim().parse()?)?;
    pipe.send(Outgoing::default().tensor(stream.full(1 << 20, 5u8)?))?
        .wait()?;
    assert!(read(&stream, pipe.receive().wait()?.tensors[0].storage())? == [5; 1 << 20]);

    let unread = pipe.send(Outgoing::default().tensor(stream.zeros::<u8>(1 << 20)?))?;
    let receiver = std::thread::spawn(move || pipe.receive().wait());
    server.kill()?;
    server.wait()?;
    assert_fails(receiver.join().unwrap(), ErrorKind::PeerFailure, &["gone"]);
    assert_fails(unread.wait(), ErrorKind::PeerFailure, &["gone"]);
    Ok(())
}
