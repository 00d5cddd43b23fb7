//! The service over an engine that runs a batch only when told to, so that no test rests on timing.
//! The tests of the program, with a real model, are in tests/demos/serve.

mod clients;
#[path = "../../../../../tests/demos/serve/http.rs"]
mod http;
mod load;
mod stopping;

use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use gpubridge::Device;
use gpubridge_demos::infer::Bounds;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::limits::Limits;
use super::model::{Embed, Model};
use super::server;
use super::service::Service;
use http::{Client, PATIENCE};

/// A text with this byte fails its batch.
const BAD: u8 = b'!';
/// A text with this byte makes the engine panic.
const FATAL: u8 = b'#';

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    limits: Limits,
}

/// Its tokens are bytes, a batch holds four sequences, and an embedding repeats the first token.
struct Rig {
    address: SocketAddr,
    service: Arc<Service>,
    batches: mpsc::Receiver<Vec<String>>,
    /// Once this is dropped, the engine runs freely.
    gate: Option<mpsc::Sender<()>>,
    stop: CancellationToken,
    server: JoinHandle<Result<()>>,
}

impl Rig {
    fn start(flags: &str) -> Self {
        Self::with_dimensions(1, flags)
    }

    fn with_dimensions(dimensions: usize, flags: &str) -> Self {
        let Flags { limits } =
            Flags::parse_from(["serve"].into_iter().chain(flags.split_whitespace()));
        let model = Model {
            name: "bytes".into(),
            device: Device::open("host").unwrap(),
            dimensions,
            max_length: 16,
            max_batch: Bounds {
                sequences: 4,
                tokens: 16,
            },
            tokenize: Box::new(|text| Ok(text.bytes().take(16).map(u32::from).collect())),
            check_tokens: Box::new(|_| Ok(())),
        };
        let ((report, batches), (gate, permits)) = (mpsc::channel(), mpsc::channel());
        let embed: Box<Embed> = Box::new(move |batch| {
            let text = |ids: &Vec<u32>| ids.iter().map(|&id| char::from(id as u8)).collect();
            let _ = report.send(batch.iter().map(text).collect());
            let _ = permits.recv();
            assert!(!batch.concat().contains(&FATAL.into()));
            ensure!(!batch.concat().contains(&BAD.into()), "it overflowed");
            let row = |ids: &Vec<u32>| vec![ids[0] as f32; dimensions];
            Ok(batch.iter().flat_map(row).collect())
        });

        let service = Arc::new(Service::new(model, limits).unwrap());
        let (runtime, stop) = (server::runtime().unwrap(), CancellationToken::new());
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let told_to_stop = stop.clone().cancelled_owned();
        let serving = server::serve(listener, service.clone(), embed, told_to_stop);
        Self {
            address,
            service,
            batches,
            gate: Some(gate),
            stop,
            server: thread::spawn(move || runtime.block_on(serving)),
        }
    }

    fn connect(&self) -> Client {
        Client::connect(self.address)
    }

    fn post(&self, input: impl Into<Value>) -> Client {
        let mut client = self.connect();
        client.post(json!({"input": input.into()}));
        client
    }

    /// Sends a request, and leaves the engine in the middle of it.
    fn occupy(&self) -> Client {
        let client = self.post("z");
        assert_eq!(self.running(), ["z"]);
        client
    }

    /// Sends a request to a busy engine, and waits until it is in the queue.
    fn enqueue(&self, texts: &[&str]) -> Client {
        let waiting = self.service.queue.waiting_sequences() + texts.len();
        let client = self.post(texts);
        self.wait_until(|service| service.queue.waiting_sequences() == waiting);
        client
    }

    /// The batch that the engine has begun.
    fn running(&self) -> Vec<String> {
        self.batches.recv_timeout(PATIENCE).unwrap()
    }

    /// Lets one batch end, and returns the next.
    fn step(&self) -> Vec<String> {
        self.gate.as_ref().unwrap().send(()).unwrap();
        self.running()
    }

    fn release(&mut self) {
        self.gate = None;
    }

    #[track_caller]
    fn wait_until(&self, holds: impl Fn(&Service) -> bool) {
        let start = Instant::now();
        while !holds(&self.service) {
            assert!(start.elapsed() < PATIENCE);
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// Stops the service, which must end well and hold nothing.
    fn finish(mut self) {
        self.release();
        self.stop.cancel();
        self.server.join().unwrap().unwrap();
        let service = self.service;
        for budget in [&service.requests, &service.tokens, &service.memory] {
            assert_eq!(budget.used(), 0);
        }
    }
}

/// Expects the embeddings of texts that begin with these letters.
#[track_caller]
fn expect(client: &mut Client, letters: &str) {
    let expected: Vec<_> = letters.bytes().map(|byte| [f32::from(byte)]).collect();
    assert_eq!(client.reply().embeddings(), expected);
}
