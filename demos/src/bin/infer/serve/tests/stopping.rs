//! Draining, and the failure of the engine.

use std::net::TcpStream;

use super::http::head;
use super::{Rig, expect};

#[test]
fn draining_finishes_what_was_accepted() {
    let mut rig = Rig::start("--client-timeout 1000 --drain-timeout 1000");
    let (mut silent, mut idle) = (rig.connect(), rig.connect());
    assert_eq!(idle.get("/health").status, 200);
    let (mut running, mut queued) = (rig.occupy(), rig.enqueue(&["a", "b"]));

    rig.stop.cancel();
    silent.expect_end();
    idle.expect_end();
    rig.wait_until(|_| TcpStream::connect(rig.address).is_err());
    rig.release();
    expect(&mut running, "z");
    expect(&mut queued, "ab");
    queued.expect_end();
    rig.finish();
}

#[test]
fn neither_a_stuck_engine_nor_a_stuck_client_outlasts_the_deadline() {
    let rig = Rig::start("--client-timeout 1000 --drain-timeout 0.01");
    let mut stuck = rig.connect();
    stuck.send(&(head(1000) + "{"));
    rig.wait_until(|service| service.memory.used() == 1);
    let (_running, mut queued) = (rig.occupy(), rig.enqueue(&["a"]));

    rig.stop.cancel();
    queued.reply().expect_refusal(503, "shutting down");
    let error = rig.server.join().unwrap().unwrap_err().to_string();
    assert!(error.ends_with("--drain-timeout: 2"), "{error}");
}

#[test]
fn a_failed_engine_fails_every_request_and_the_service() {
    let mut rig = Rig::start("");
    let _first = rig.occupy();
    let mut running = rig.enqueue(&["#"]);
    assert_eq!(rig.step(), ["#"]);
    let mut queued = rig.enqueue(&["a"]);

    rig.release();
    let cause = "the engine has failed: it panicked";
    running.reply().expect_refusal(503, cause);
    queued.reply().expect_refusal(503, cause);
    queued.get("/health").expect_refusal(503, cause);
    rig.post("b").reply().expect_refusal(503, cause);
    let error = rig.server.join().unwrap().unwrap_err();
    assert_eq!(format!("{error:#}"), cause);
}
