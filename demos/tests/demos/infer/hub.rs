//! Models by name, from a hub on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use super::{INFER, assert_close, bert, json_lines};
use crate::support::Demo;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Serves `tiny/bert`, and cuts off its weights the first time. Gives each request's head.
fn hub() -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        let (files, mut has_cut) = (bert::model().contents(), false);
        for connection in listener.incoming() {
            let mut connection = connection.unwrap();
            let lines = BufReader::new(&connection).lines().map(Result::unwrap);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
            let file = files.iter().find(|(name, _)| {
                head.starts_with(&format!("GET /tiny/bert/resolve/{COMMIT}/{name} "))
            });
            let (status, body) = match file {
                Some((_, contents)) => ("200 OK".into(), &contents[..]),
                None if head.starts_with("HEAD /tiny/bert/resolve/main/") => {
                    (format!("200 OK\r\nx-repo-commit: {COMMIT}"), &[][..])
                }
                None => ("404 Not Found".into(), &[][..]),
            };
            let length = body.len();
            let cuts = head.contains("safetensors") && !std::mem::replace(&mut has_cut, true);
            sender.send(head).unwrap();
            let head =
                format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}");
            write!(connection, "{head}\r\n\r\n").unwrap();
            connection.write_all(&body[usize::from(cuts)..]).unwrap();
        }
    });
    (endpoint, requests)
}

fn by_name(name: &str, endpoint: &str) -> Demo {
    let demo = Demo::new(INFER, &format!("embed texts --device host --model {name}"))
        .file("texts", "a b")
        .env("HF_ENDPOINT", endpoint)
        .env("HF_HUB_CACHE", "hub")
        .env("HF_HUB_OFFLINE", "0")
        .env("HF_TOKEN", "made-up")
        .env("NO_PROXY", "127.0.0.1");
    std::fs::create_dir(demo.path("hub")).unwrap();
    demo
}

#[test]
fn a_model_is_downloaded_whole_and_once() {
    let (endpoint, requests) = hub();
    let mut demo = by_name("tiny/bert", &endpoint);
    demo.fail(&["downloading model.safetensors"]);
    assert!(
        requests
            .try_iter()
            .all(|head| head.contains("Bearer made-up"))
    );

    for requested in [1, 0] {
        let ours = json_lines::<Vec<f64>>(&demo.succeed().stdout).concat();
        assert_close(&ours, &bert::embedding(&bert::model(), "a b"), 1e-5);
        assert_eq!(requests.try_iter().count(), requested);
    }
}

#[test]
fn an_unknown_name_and_offline_mode_are_explained() {
    let (endpoint, requests) = hub();
    let mut offline = by_name("tiny/bert", &endpoint).env("HF_HUB_OFFLINE", "1");
    offline.fail(&["tiny/bert", "HF_HUB_OFFLINE"]);
    assert_eq!(requests.try_iter().count(), 0);
    by_name("tiny/other", &endpoint).fail(&["tiny/other", "no folder", "404"]);
}
