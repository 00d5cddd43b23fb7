//! Batching, fairness and shedding.

use super::{Rig, expect};

#[test]
fn requests_that_wait_share_the_next_batch() {
    let mut rig = Rig::start("");
    let mut first = rig.occupy();
    let (mut one, mut two) = (rig.enqueue(&["aaa"]), rig.enqueue(&["b", "cc"]));
    let mut metrics = rig.connect();
    assert_eq!(metrics.metric("queued_sequences"), 3.0);
    assert_eq!(metrics.metric("admitted_requests"), 3.0);
    assert_eq!(metrics.metric("admitted_tokens"), 7.0);

    assert_eq!(rig.step(), ["aaa", "b", "cc"]);
    rig.release();
    expect(&mut first, "z");
    expect(&mut one, "a");
    expect(&mut two, "bc");
    assert_eq!(metrics.metric("batch_sequences_count"), 2.0);
    assert_eq!(metrics.metric("batch_tokens_sum"), 7.0);
    rig.finish();
}

#[test]
fn a_small_request_overtakes_a_large_one() {
    let mut rig = Rig::start("");
    let _first = rig.occupy();
    let mut large = rig.enqueue(&["a", "b", "c", "d", "e", "f", "g", "hhhhhhhhhhhhhhhh", "i"]);
    assert_eq!(rig.step(), ["a", "b", "c", "d"]);
    let mut small = rig.enqueue(&["s"]);
    assert_eq!(rig.step(), ["e", "s", "f", "g"]);
    assert_eq!(rig.step(), ["hhhhhhhhhhhhhhhh"]);
    expect(&mut small, "s");
    rig.release();
    expect(&mut large, "abcdefghi");
    rig.finish();
}

#[test]
fn each_limit_sheds_the_excess_and_recovers() {
    for (flags, cause) in [
        ("--max-requests 3", "--max-requests"),
        ("--max-queued-tokens 40", "--max-queued-tokens"),
        ("--max-body 100 --max-buffered 1400", "--max-buffered"),
    ] {
        let mut rig = Rig::start(flags);
        let text = "a".repeat(16);
        let _first = rig.occupy();
        let mut admitted = [rig.enqueue(&[&text]), rig.enqueue(&[&text])];
        for _ in 0..30 {
            rig.post(&*text).reply().expect_refusal(503, cause);
        }
        assert_eq!(rig.connect().get("/health").status, 200);
        let shed = rig.connect().metric(r#"requests_total{status="503"}"#);
        assert_eq!(shed, 30.0);

        rig.release();
        admitted.iter_mut().for_each(|client| expect(client, "a"));
        expect(&mut rig.post(text), "a");
        rig.finish();
    }
}

#[test]
fn no_request_may_take_over_half_of_a_budget() {
    let mut rig = Rig::start("--max-queued-tokens 16 --max-body 1KiB --max-buffered 4KiB");
    rig.release();
    expect(&mut rig.post(["aaaa", "bbbb"]), "ab");
    let reply = rig.post(["aaaa", "bbbbb"]).reply();
    reply.expect_refusal(413, "8 tokens (half of --max-queued-tokens)");
    let reply = rig.post(["a"; 20]).reply();
    reply.expect_refusal(413, "half of --max-buffered");
    rig.finish();
}

#[test]
fn an_input_that_fails_its_batch_fails_alone() {
    let mut rig = Rig::start("");
    let _first = rig.occupy();
    let (mut good, mut bad) = (rig.enqueue(&["a", "b"]), rig.enqueue(&["c!"]));
    assert_eq!(rig.step(), ["a", "c!", "b"]);
    rig.release();
    expect(&mut good, "ab");
    bad.reply().expect_refusal(500, "it overflowed");
    expect(&mut rig.post("d"), "d");
    rig.finish();
}
