use std::thread::sleep;
use std::time::{Duration, Instant};

use gpubridge::{AsView, Error, ErrorKind, Result, Stream};

/// What a buffer holds, once the work that is queued on it has run.
pub fn read<B: AsView>(stream: &Stream, buffer: &B) -> Result<Vec<B::Element>> {
    stream.download(buffer)?.wait()
}

/// Asserts that a call failed with this kind, and with each of `words` in its text.
#[track_caller]
pub fn assert_fails<T>(result: Result<T>, kind: ErrorKind, words: &[&str]) -> Error {
    let Err(error) = result else {
        panic!("it succeeded, but should have failed with {kind:?}");
    };
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "no `{word}` in: {error}");
    }
    error
}

/// Waits for something that another thread brings about. Only a hang reaches the deadline.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        sleep(Duration::from_millis(1));
    }
}
