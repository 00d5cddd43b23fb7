//! Clients that hang up, dawdle or crowd.

use super::http::head;
use super::{Rig, expect};

#[test]
fn a_hang_up_withdraws_its_work_and_no_one_elses() {
    let mut rig = Rig::start("");
    let running = rig.occupy();
    let (queued, mut patient) = (rig.enqueue(&["a", "b"]), rig.enqueue(&["c"]));
    drop((running, queued));
    rig.wait_until(|service| service.requests.used() == 1);
    assert_eq!(rig.service.tokens.used(), 1);
    assert_eq!(rig.step(), ["c"]);
    rig.release();
    expect(&mut patient, "c");
    let hung_up = patient.metric(r#"requests_total{status="499"}"#);
    assert_eq!(hung_up, 2.0);
    rig.finish();
}

#[test]
fn a_client_that_stops_sending_is_cut_off() {
    let rig = Rig::start("--client-timeout 0.5");
    let (mut silent, mut in_head, mut in_body) = (rig.connect(), rig.connect(), rig.connect());
    in_head.send("POST /v1/embeddings HTTP/1.1\r\n");
    in_body.send(&(head(1000) + "{"));
    let mut kept_alive = rig.connect();
    assert_eq!(kept_alive.get("/health").status, 200);
    let mut waiting = rig.occupy();

    in_body.reply().expect_refusal(408, "--client-timeout");
    for client in [&mut silent, &mut in_head, &mut in_body, &mut kept_alive] {
        client.expect_end();
    }
    drop(in_body);
    // Time spent waiting for the engine is not the client's fault.
    rig.connect().expect_end();
    rig.gate.as_ref().unwrap().send(()).unwrap();
    expect(&mut waiting, "z");
    rig.finish();
}

#[test]
fn a_client_that_does_not_read_is_cut_off() {
    // 20 MB, which is more than the kernel's buffers take.
    let mut rig = Rig::with_dimensions(1 << 20, "--client-timeout 0.5");
    let mut deaf = rig.connect();
    deaf.post(r#"{"input": ["a", "b", "c", "d"], "encoding_format": "base64"}"#);
    rig.running();
    assert!(rig.service.memory.used() > 20_000_000);
    rig.release();
    rig.wait_until(|service| service.memory.used() == 0);
    rig.finish();
}

#[test]
fn a_declared_length_holds_nothing() {
    let mut rig = Rig::start("--max-requests 1 --max-body 1KiB --max-buffered 2KiB");
    rig.release();
    let mut slow = [(); 4].map(|()| rig.connect());
    for client in &mut slow {
        client.send(&(head(1024) + "{"));
    }
    rig.wait_until(|service| service.memory.used() == 4);
    expect(&mut rig.post("a"), "a");
    drop(slow);
    rig.finish();
}

#[test]
fn idle_connections_cannot_shut_others_out() {
    let rig = Rig::start("--max-connections 4 --client-timeout 1000");
    let mut idle = [(); 4].map(|()| rig.connect());
    let health = rig.connect().get("/health");
    assert_eq!(health.status, 200);
    assert!(health.head.contains("connection: close"));
    idle[3].expect_end();
    assert_eq!(idle[0].get("/health").status, 200);
    rig.finish();
}
