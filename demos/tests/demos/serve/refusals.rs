use serde_json::json;

use super::Server;
use super::http::head;

#[test]
fn malformed_requests_are_refused_with_the_cause() {
    let server = Server::on_host("");
    let mut client = server.connect();
    for (body, cause) in [
        ("", "EOF"),
        (r#"{"input": "a""#, "EOF"),
        (r#"{"input": "a"} x"#, "trailing"),
        ("7", "an object with `input`"),
        ("{}", "missing field `input`"),
        (r#"{"input": null}"#, "`input` to be a text"),
        (r#"{"input": [1.5]}"#, "`1.5`"),
        (r#"{"input": [-1]}"#, "`-1`"),
        (r#"{"input": [4294967298]}"#, "`4294967298`"),
        (r#"{"input": [[[1]]]}"#, "sequence"),
        (r#"{"input": ["a", 1]}"#, "mixes"),
        (r#"{"input": "\ud800"}"#, "escape"),
        (r#"{"input": []}"#, "empty"),
        (
            r#"{"input": [[2], []]}"#,
            "input 1: a sequence has 0 tokens",
        ),
        (r#"{"input": [2, 1000000]}"#, "1000000 is outside"),
        (r#"{"input": "a", "dimensions": 1}"#, "`dimensions` is 1"),
        (r#"{"input": "a", "encoding_format": "int8"}"#, "`int8`"),
        (r#"{"input": "a", "prompt": "b"}"#, "unknown field `prompt`"),
    ] {
        client.post(body).reply().expect_refusal(400, cause);
    }
    let reply = server.embed(vec![2; 1000]);
    reply.expect_refusal(400, "1000 tokens");
    assert_eq!(reply.json()["error"]["param"], "input");
    let quoted = json!({"input": "a", "é".repeat(50_000): 1});
    assert!(client.post(quoted).reply().body.len() < 2000);

    client.get("/").expect_refusal(404, "/v1/embeddings");
    client.get("/v1/embeddings").expect_refusal(405, "POST");
    assert_eq!(server.connect().send("\0\r\n\r\n").reply().status, 400);
    assert_eq!(client.metric("batch_seconds_count"), 0.0);
    assert_eq!(server.embed("a").embeddings().len(), 1);
}

#[test]
fn oversized_requests_are_refused_at_their_limits() {
    let server = Server::on_host("--max-body 32KiB --max-text 1KiB");
    assert_eq!(server.embed("a".repeat(1024)).status, 200);
    let reply = server.embed("a".repeat(1025));
    reply.expect_refusal(413, "--max-text");
    assert_eq!(server.embed(vec![[2]; 2048]).embeddings().len(), 2048);
    server.embed(vec![[2]; 2049]).expect_refusal(413, "2048");

    let padded = |length: usize| format!("{:length$}", r#"{"input": "a"}"#);
    assert_eq!(server.connect().post(padded(32 << 10)).reply().status, 200);
    let chunked = "POST /v1/embeddings HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    for request in [
        // Before any of the body is sent; to a client that sends all before it reads; unannounced.
        head((32 << 10) + 1),
        head(8 << 20) + &" ".repeat(8 << 20),
        chunked.to_owned() + &format!("400\r\n{}\r\n", padded(1024)).repeat(33),
    ] {
        let reply = server.connect().send(&request).reply();
        reply.expect_refusal(413, "--max-body");
    }
}
