//! A plain HTTP client, which can also stop half way.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use serde_json::Value;

/// Only a test that has failed waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Client(pub BufReader<TcpStream>);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket))
    }

    pub fn send(&mut self, bytes: &str) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_bytes()).unwrap();
        self
    }

    pub fn get(&mut self, path: &str) -> Reply {
        let request = format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n");
        self.send(&request).reply()
    }

    /// Sends a request for embeddings, and does not wait.
    pub fn post(&mut self, body: impl ToString) -> &mut Self {
        let body = body.to_string();
        self.send(&(head(body.len()) + &body))
    }

    pub fn reply(&mut self) -> Reply {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).unwrap(), 0, "no reply: {head}");
        }
        let length = head
            .lines()
            .find_map(|l| l.strip_prefix("content-length: "));
        let mut body = vec![0; length.unwrap().parse().unwrap()];
        self.0.read_exact(&mut body).unwrap();
        Reply {
            status: head[9..12].parse().unwrap(),
            head,
            body: String::from_utf8(body).unwrap(),
        }
    }

    pub fn metric(&mut self, name: &str) -> f64 {
        let (text, prefix) = (self.get("/metrics").body, format!("gpubridge_{name} "));
        let value = text.lines().find_map(|line| line.strip_prefix(&prefix));
        value.map_or(f64::NAN, |value| value.parse().unwrap())
    }

    pub fn expect_end(&mut self) {
        assert_eq!(self.0.read(&mut [0]).unwrap(), 0);
    }
}

/// The head of a request for embeddings.
pub fn head(length: usize) -> String {
    format!("POST /v1/embeddings HTTP/1.1\r\nHost: test\r\nContent-Length: {length}\r\n\r\n")
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn embeddings(&self) -> Vec<Vec<f32>> {
        assert_eq!(self.status, 200, "{self:?}");
        let json = self.json();
        let data = json["data"].as_array().unwrap().iter().enumerate();
        data.map(|(index, entry)| {
            assert_eq!(entry["index"], index);
            serde_json::from_value(entry["embedding"].clone()).unwrap()
        })
        .collect()
    }

    #[track_caller]
    pub fn expect_refusal(&self, status: u16, cause: &str) {
        assert_eq!(self.status, status, "{self:?}");
        let error = &self.json()["error"];
        let message = error["message"].as_str().unwrap();
        assert!(message.contains(cause), "{message}");
        assert!(error["type"].is_string() && error["code"].is_string());
        assert_eq!(self.head.contains("retry-after: 1"), status == 503);
    }
}
