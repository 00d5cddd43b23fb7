//! `gpubridge-infer serve`, with a tiny model. The tests that must hold up the engine are beside
//! its source.

mod answers;
#[cfg(feature = "cuda")]
mod gpu;
#[allow(dead_code, reason = "shared with the service's unit tests")]
mod http;
mod life;
mod refusals;
mod scripts;

use std::io::{BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::infer::with_bert;
use crate::support::Demo;
use http::{Client, Reply};

struct Server {
    address: SocketAddr,
    process: Child,
    _folder: Demo,
}

impl Server {
    fn on_host(flags: &str) -> Self {
        Self::start(with_bert(&format!("serve --port 0 --device host {flags}")))
    }

    fn start(mut demo: Demo) -> Self {
        let command = demo.command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let (mut line, stdout) = (String::new(), process.stdout.take().unwrap());
        BufReader::new(stdout).read_line(&mut line).unwrap();
        let Some(port) = line.trim().strip_prefix("listening on http://127.0.0.1:") else {
            process.kill().unwrap();
            panic!("{line} {:?}", process.wait_with_output());
        };
        Self {
            address: ([127, 0, 0, 1], port.parse().unwrap()).into(),
            process,
            _folder: demo,
        }
    }

    fn connect(&self) -> Client {
        Client::connect(self.address)
    }

    fn embed(&self, input: impl Into<Value>) -> Reply {
        self.connect().post(json!({"input": input.into()})).reply()
    }

    fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.id());
        let status = Command::new("sh").args(["-c", &kill]).status();
        assert!(status.unwrap().success());
    }

    /// Its exit code, and what it wrote to standard error.
    fn wait(&mut self) -> (Option<i32>, String) {
        let (mut errors, mut stderr) = (String::new(), self.process.stderr.take().unwrap());
        stderr.read_to_string(&mut errors).unwrap();
        (self.process.wait().unwrap().code(), errors)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Texts of many lengths, the last of them beyond any model's.
fn texts() -> Vec<String> {
    let words = ["q", "b", "café", "\"f\"", "東京", "a", "x,"];
    let text = |count: usize| {
        let words = words.iter().cycle().skip(count).take(count);
        words.copied().collect::<Vec<_>>().join(" ")
    };
    (0..20).chain([1000]).map(text).collect()
}
