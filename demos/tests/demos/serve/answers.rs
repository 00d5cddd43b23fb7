use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{Server, texts, with_bert};

#[track_caller]
fn assert_close(found: &[Vec<f32>], expected: &[Vec<f32>]) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert_eq!(found.len(), expected.len());
        let is_close = |(a, b): (&f32, &f32)| (a - b).abs() < 1e-5;
        assert!(found.iter().zip(expected).all(is_close));
    }
}

#[test]
fn answers_equal_embed_whatever_shares_the_batch_and_allocate_nothing() {
    let texts = texts();
    let mut embed = with_bert("embed --device host texts").file("texts", texts.join("\n"));
    let lines = String::from_utf8(embed.succeed().stdout).unwrap();
    let parse = |line| serde_json::from_str(line).unwrap();
    let expected: Vec<Vec<f32>> = lines.lines().map(parse).collect();

    let server = Server::on_host("");
    let memory = ["driver_allocations_total", "device_reserved_bytes"];
    let read_memory = || memory.map(|name| server.connect().metric(name));
    let before = read_memory();
    assert!(before[0] > 0.0);

    for (text, row) in texts.iter().zip(expected.chunks(1)) {
        assert_close(&server.embed(&**text).embeddings(), row);
    }
    let mut clients: Vec<_> = texts.iter().map(|_| server.connect()).collect();
    for (start, client) in clients.iter_mut().enumerate() {
        client.post(json!({"input": texts[start..]}));
    }
    for (start, client) in clients.iter_mut().enumerate() {
        assert_close(&client.reply().embeddings(), &expected[start..]);
    }
    assert_eq!(read_memory(), before);
}

#[test]
fn every_form_of_request_gives_the_same_numbers() {
    let server = Server::on_host("");
    let (ids, mut client) = ([2, 9, 7, 3], server.connect());
    let flat = server.embed(ids);
    let expected = flat.embeddings();
    assert_eq!(server.embed([ids]).embeddings(), expected);
    assert_ne!(server.embed([2, 7, 9, 3]).embeddings(), expected);
    let usage = json!({"prompt_tokens": 4, "total_tokens": 4});
    assert_eq!(flat.json()["usage"], usage);

    let request = json!({
        "input": ids,
        "encoding_format": "base64",
        "dimensions": expected[0].len(),
        "model": "any",
        "user": null,
    });
    let answer = client.post(request).reply().json();
    let bytes = BASE64_STANDARD.decode(answer["data"][0]["embedding"].as_str().unwrap());
    assert_eq!(bytes.unwrap(), bytemuck::cast_slice::<_, u8>(&expected[0]));
    let models = client.get("/v1/models").json();
    assert_eq!(answer["model"], models["data"][0]["id"]);

    client.send("POST /v1/embeddings HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n");
    client.send("9\r\n{\"input\":\r\na\r\n[2,9,7,3]}\r\n0\r\n\r\n");
    assert_eq!(client.reply().embeddings(), expected);
}

#[test]
fn metrics_count_what_was_served() {
    let server = Server::on_host("");
    server.embed(json!([[2, 3], [2, 5, 3]])).embeddings();
    server.embed(7).expect_refusal(400, "`input`");
    let mut client = server.connect();
    for (name, value) in [
        (r#"requests_total{status="200"}"#, 1.0),
        (r#"requests_total{status="400"}"#, 1.0),
        ("request_seconds_count", 1.0),
        ("batch_seconds_count", 1.0),
        ("batch_sequences_sum", 2.0),
        ("batch_tokens_sum", 5.0),
        ("admitted_requests", 0.0),
        ("admitted_tokens", 0.0),
        ("queued_sequences", 0.0),
    ] {
        assert_eq!(client.metric(name), value, "{name}");
    }
    assert!(client.metric("device_used_bytes") > 0.0);
    assert_eq!(client.get("/health").json()["device"], "host");
}
