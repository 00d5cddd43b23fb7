//! Reads a text a line, however the file was saved.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The lines of UTF-8, or of UTF-16 that has a byte order mark, without their endings.
pub fn lines(input: impl Read + 'static) -> impl Iterator<Item = Result<String>> {
    let mut input = BufReader::new(input);
    // The decoder waits for a mark's three bytes, which a short line in a pipe would not bring.
    let decoded: Box<dyn BufRead> = match input.fill_buf() {
        Ok([0xef | 0xfe | 0xff, ..]) => {
            let mut decoder = DecodeReaderBytesBuilder::new();
            let decoder = decoder.utf8_passthru(true).strip_bom(true);
            Box::new(BufReader::new(decoder.build(input)))
        }
        _ => Box::new(input),
    };
    decoded.split(b'\n').map(|line| {
        let mut line = line?;
        line.pop_if(|last| *last == b'\r');
        let text = String::from_utf8(line).context(NOT_TEXT)?;
        // UTF-16 with no mark passes for UTF-8 with a zero beside each letter.
        ensure!(!text.contains('\0'), "{NOT_TEXT}: it has a zero byte");
        ensure!(
            !text.trim_end().contains('\r'),
            "it has a carriage return inside; end lines with LF or CRLF"
        );
        Ok(text)
    })
}

const NOT_TEXT: &str =
    "it is not UTF-8; save the file as UTF-8, or as UTF-16 with a byte order mark";
