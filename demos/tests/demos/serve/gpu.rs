use super::{Server, texts, with_bert};

#[test]
#[ignore = "needs a machine with no NVIDIA driver"]
fn with_no_driver_it_takes_the_host_only_by_name() {
    with_bert("serve --port 0").fail(&["no GPU", "libcuda.so.1", "--device host"]);
    assert_eq!(Server::on_host("").embed(texts()).status, 200);
}

/// Run these under `scripts/with-standin`.
mod standin {
    use super::{Server, with_bert};

    #[test]
    #[ignore = "needs the stand-in"]
    fn a_driver_with_no_devices_is_no_reason_to_take_the_host() {
        let mut demo = with_bert("serve --port 0").env("GPUBRIDGE_STANDIN_DEVICES", "0");
        demo.fail(&["no GPU", "--device host"]);
    }

    #[test]
    #[ignore = "needs the stand-in"]
    fn a_device_fault_ends_the_service() {
        let demo = with_bert("serve --port 0").env("GPUBRIDGE_STANDIN_FAULT_AT_REPLAY", "10");
        let mut server = Server::start(demo);
        let mut client = server.connect();
        let allocations = client.metric("driver_allocations_total");
        assert_eq!(server.embed("a").status, 200);
        assert_eq!(client.metric("driver_allocations_total"), allocations);

        let mut replies = (0..10).map(|_| server.embed("a"));
        let cause = "ILLEGAL_ADDRESS";
        let failed = replies.find(|reply| reply.status != 200).unwrap();
        failed.expect_refusal(503, cause);
        client.get("/health").expect_refusal(503, cause);
        let (code, errors) = server.wait();
        assert_eq!(code, Some(1));
        assert!(errors.contains(cause), "{errors}");
    }
}
