use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use tokenizers::{EncodeOptions, TruncationDirection, TruncationParams};

use super::config::{Pipeline, within};
use crate::infer::files::Files;

const GENEROUS_BYTES_A_TOKEN: usize = 32;

/// Turns texts into a model's tokens. Clones share everything, and any thread may use one.
#[derive(Clone)]
pub struct Tokenizer(Arc<Shared>);

struct Shared {
    tokenizer: tokenizers::Tokenizer,
    options: EncodeOptions,
    prompt: String,
    max_length: usize,
    keeps_beginning: bool,
    vocabulary: usize,
}

impl Tokenizer {
    pub(super) fn load(files: &Files, pipeline: &Pipeline) -> Result<Self> {
        let file = within(&pipeline.folder, "tokenizer.json");
        let settings: Value = files
            .optional_json(&within(&pipeline.folder, "tokenizer_config.json"))?
            .unwrap_or_default();
        let mut definition = Value::Object(files.json(&file)?);
        override_normalizer(&mut definition, &settings, pipeline)?;
        let tokenizer = tokenizers::from_str(&definition.to_string())
            .map_err(|error| anyhow!("reading {file}: {error}"))?;

        // A tokenizer with no limit says 1e30, and the conversion saturates.
        let stated = settings["model_max_length"].as_f64();
        let stated = stated.map(|length| length as usize);
        let max_length = (pipeline.transformer.max_seq_length.or(stated))
            .unwrap_or(usize::MAX)
            .min(pipeline.bert.max_position_embeddings);
        let mut truncation = TruncationParams::new(max_length);
        let keeps_beginning = settings["truncation_side"] != "left";
        if !keeps_beginning {
            truncation.direction = TruncationDirection::Left;
        }

        let options = EncodeOptions::default().without_padding();
        let empty = tokenizer.encode("", &options.clone().without_truncation());
        let markers = empty.wait().map_err(|error| anyhow!(error))?.remove(0);
        ensure!(
            (1..max_length).contains(&markers.len()),
            "{file} adds {} special tokens; there must be some, and fewer than the maximum length of {max_length}",
            markers.len()
        );
        ensure!(
            markers.type_ids().into_iter().flatten().all(|&id| id == 0),
            "{file} gives token types other than 0, which is not supported"
        );
        Ok(Self(Arc::new(Shared {
            tokenizer,
            options: options.with_truncation(truncation),
            prompt: pipeline.prompt.clone(),
            max_length,
            keeps_beginning,
            vocabulary: pipeline.bert.vocab_size,
        })))
    }

    /// The tokens of the model's default prompt and `text`, with its special tokens, and cut to
    /// [`max_length`](Self::max_length) as sentence-transformers cuts them. There is at least one.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        // The end of a long text is cut anyway, so first try a beginning that stops between words.
        let enough = self.0.max_length.saturating_mul(GENEROUS_BYTES_A_TOKEN);
        let space = text.bytes().skip(enough).position(|byte| byte == b' ');
        if let Some(beyond) = space.filter(|_| self.0.keeps_beginning) {
            let tokens = self.encode_all(&text[..enough + beyond])?;
            if tokens.len() == self.0.max_length {
                return Ok(tokens);
            }
        }
        self.encode_all(text)
    }

    fn encode_all(&self, text: &str) -> Result<Vec<u32>> {
        let Shared {
            tokenizer,
            options,
            prompt,
            ..
        } = &*self.0;
        let encodings = tokenizer.encode(format!("{prompt}{text}"), options).wait();
        let encodings = encodings.map_err(|error| anyhow!("tokenising: {error}"))?;
        let tokens = encodings[0].ids().to_vec();
        self.check(&tokens)
            .context("tokenizer.json does not suit the model")?;
        Ok(tokens)
    }

    /// Fails unless the model can run `tokens`, which may have come from anywhere.
    pub fn check(&self, tokens: &[u32]) -> Result<()> {
        let (max_length, vocabulary) = (self.0.max_length, self.0.vocabulary);
        ensure!(
            (1..=max_length).contains(&tokens.len()),
            "a sequence has {} tokens; the model takes 1 to {max_length}",
            tokens.len()
        );
        let greatest = tokens.iter().copied().max().unwrap_or(0);
        ensure!(
            (greatest as usize) < vocabulary,
            "token {greatest} is outside the model's vocabulary of {vocabulary}"
        );
        Ok(())
    }

    /// The most tokens in a sequence, special ones included.
    pub fn max_length(&self) -> usize {
        self.0.max_length
    }

    /// How many tokens the prompt puts at the start of a sequence, with the opening special one.
    pub(super) fn prompt_length(&self) -> Result<usize> {
        if self.0.prompt.is_empty() {
            return Ok(0);
        }
        Ok(self.encode("")?.len() - 1)
    }
}

/// Applies the settings that transformers and sentence-transformers put above tokenizer.json's.
fn override_normalizer(definition: &mut Value, settings: &Value, model: &Pipeline) -> Result<()> {
    let class = settings["tokenizer_class"].as_str();
    if class.is_none_or(|class| class.starts_with("BertTokenizer"))
        && definition["normalizer"]["type"] == "BertNormalizer"
    {
        for (setting, field) in [
            ("do_lower_case", "lowercase"),
            ("strip_accents", "strip_accents"),
            ("tokenize_chinese_chars", "handle_chinese_chars"),
        ] {
            if let Some(value) = settings.get(setting) {
                definition["normalizer"][field] = value.clone();
            }
        }
    }
    if model.transformer.do_lower_case {
        ensure!(
            definition["version"] == "1.0",
            "`do_lower_case` is supported only with version 1.0 of tokenizer.json"
        );
        let steps = [
            json!({"type": "Lowercase"}),
            definition["normalizer"].take(),
        ];
        let steps: Vec<_> = steps.into_iter().filter(|step| !step.is_null()).collect();
        definition["normalizer"] = json!({"type": "Sequence", "normalizers": steps});
    }
    Ok(())
}
