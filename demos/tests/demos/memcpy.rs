use crate::support::{Demo, MEMCPY};

#[test]
fn every_route_is_measured_at_every_size() {
    for (devices, routes) in [("1", 6), ("2", 7)] {
        let report = Demo::new(MEMCPY, "--device host --sizes 0,65537")
            .env("GPUBRIDGE_HOST_DEVICES", devices)
            .json();
        assert_eq!(report["verified"], true);
        assert_eq!(report["peer"]["device"] == "host:1", devices == "2");
        let copies = report["copies"].as_array().unwrap();
        assert_eq!(copies.len(), 2 * routes);
        for copy in copies {
            assert_eq!(
                copy["gb_per_s"].as_f64().unwrap() > 0.0,
                copy["bytes"] == 65537
            );
        }
    }
}

#[test]
fn impossible_copies_are_refused() {
    Demo::new(MEMCPY, "--sizes 1KiB,900TiB").fail(&["900.0 TiB", "memory"]);
    Demo::new(MEMCPY, "--device host --peer host").fail(&["another host device"]);
}
