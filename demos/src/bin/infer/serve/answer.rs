//! Writes a successful answer into one buffer, as its embeddings arrive.

use axum::body::Bytes;
use axum::response::Response;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::limits::{Budget, Share};
use super::refusal::{Refusal, json_response};

/// Room for the keys and numbers round one embedding, or round the list.
const FRAME_BYTES: usize = 128;
/// The longest that an `f32` and its comma are in JSON: `-0.0000012345678,` and the like.
const FLOAT_BYTES: usize = 18;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    #[default]
    Float,
    Base64,
}

pub struct Answer {
    json: Vec<u8>,
    encoding: Encoding,
    written: usize,
    /// Held until the client has read the answer, so that slow readers cannot pile answers up.
    _memory: Share,
}

impl Answer {
    /// Sets aside the memory for `inputs` embeddings, before any work is spent on them.
    pub fn reserve(
        memory: &Budget,
        encoding: Encoding,
        inputs: usize,
        dimensions: usize,
    ) -> Result<Self, Refusal> {
        let embedding_bytes = match encoding {
            Encoding::Float => dimensions * FLOAT_BYTES,
            Encoding::Base64 => (dimensions * size_of::<f32>()).div_ceil(3) * 4,
        };
        let bytes = inputs * (embedding_bytes + FRAME_BYTES) + 2 * FRAME_BYTES;
        memory.check_share(bytes)?;
        let mut answer = Self {
            _memory: memory.take(bytes)?,
            json: Vec::with_capacity(bytes),
            encoding,
            written: 0,
        };
        answer.text(r#"{"object":"list","data":["#);
        Ok(answer)
    }

    pub fn push(&mut self, embedding: &[f32]) {
        let index = self.written;
        if index > 0 {
            self.text(",");
        }
        self.text(r#"{"object":"embedding","index":"#);
        self.value(&index);
        self.text(r#","embedding":"#);
        match self.encoding {
            Encoding::Float => self.value(embedding),
            Encoding::Base64 => self.base64(bytemuck::cast_slice(embedding)),
        }
        self.text("}");
        self.written += 1;
    }

    pub fn finish(mut self, model: &str, tokens: usize) -> Response {
        self.text(r#"],"model":"#);
        self.value(model);
        self.text(r#","usage":{"prompt_tokens":"#);
        self.value(&tokens);
        self.text(r#","total_tokens":"#);
        self.value(&tokens);
        self.text("}}");
        json_response(Bytes::from_owner(self))
    }

    fn text(&mut self, text: &str) {
        self.json.extend_from_slice(text.as_bytes());
    }

    fn value(&mut self, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer(&mut self.json, value).expect("numbers and strings serialise");
    }

    fn base64(&mut self, bytes: &[u8]) {
        self.text("\"");
        let start = self.json.len();
        self.json.resize(start + bytes.len().div_ceil(3) * 4, 0);
        let written = BASE64_STANDARD.encode_slice(bytes, &mut self.json[start..]);
        written.expect("there is room");
        self.text("\"");
    }
}

impl AsRef<[u8]> for Answer {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}
