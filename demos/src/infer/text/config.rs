//! What a sentence-transformers model's files say to compute.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::infer::files::{Files, ensure_absent};

/// config.json, with transformers' defaults.
#[derive(Deserialize)]
#[serde(default)]
pub struct BertConfig {
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    pub intermediate_size: usize,
    pub hidden_act: String,
    pub max_position_embeddings: usize,
    pub type_vocab_size: usize,
    pub layer_norm_eps: f32,
    position_embedding_type: String,
    is_decoder: bool,
    architectures: Option<Vec<String>>,
}

impl Default for BertConfig {
    fn default() -> Self {
        Self {
            vocab_size: 30522,
            hidden_size: 768,
            num_hidden_layers: 12,
            num_attention_heads: 12,
            intermediate_size: 3072,
            hidden_act: "gelu".into(),
            max_position_embeddings: 512,
            type_vocab_size: 2,
            layer_norm_eps: 1e-12,
            position_embedding_type: "absolute".into(),
            is_decoder: false,
            architectures: None,
        }
    }
}

impl BertConfig {
    fn check(&self) -> Result<()> {
        let positions = &self.position_embedding_type;
        ensure!(
            positions == "absolute",
            "`position_embedding_type` is `{positions}`; only `absolute` is supported"
        );
        ensure!(!self.is_decoder, "`is_decoder` is not supported");
        let (width, heads) = (self.hidden_size, self.num_attention_heads);
        ensure!(
            width > 0 && width.is_multiple_of(heads),
            "a `hidden_size` of {width} does not divide into {heads} `num_attention_heads`"
        );
        ensure!(self.type_vocab_size > 0, "`type_vocab_size` is 0");
        Ok(())
    }
}

/// Each pooling mode's name and its older flag, in the order in which flags are concatenated.
const POOLING_MODES: [(&str, &str); 6] = [
    ("cls", "pooling_mode_cls_token"),
    ("max", "pooling_mode_max_tokens"),
    ("mean", "pooling_mode_mean_tokens"),
    ("mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"),
    ("weightedmean", "pooling_mode_weightedmean_tokens"),
    ("lasttoken", "pooling_mode_lasttoken"),
];

#[derive(Deserialize)]
struct Module {
    path: String,
    r#type: String,
}

impl Module {
    /// sentence-transformers' classes have kept their names while their packages have moved.
    fn class(&self) -> &str {
        let path = self.r#type.strip_prefix("sentence_transformers.");
        let class = path.and_then(|path| path.rsplit('.').next());
        class.unwrap_or(&self.r#type)
    }
}

/// The path of a module's file.
pub fn within(folder: &str, file: &str) -> String {
    let path = std::path::Path::new(folder).join(file);
    path.to_string_lossy().into_owned()
}

/// config_sentence_transformers.json
#[derive(Default, Deserialize)]
#[serde(default)]
struct ModelSettings {
    model_type: Option<String>,
    prompts: HashMap<String, Option<String>>,
    default_prompt_name: Option<String>,
    truncate_dim: Option<usize>,
}

/// The fields of sentence_bert_config.json that are implemented.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TransformerSettings {
    pub max_seq_length: Option<usize>,
    pub do_lower_case: bool,
}

/// A model's modules: a BERT, pooling, and perhaps normalisation.
pub struct Pipeline {
    /// Where the BERT's own files are.
    pub folder: String,
    pub bert: BertConfig,
    pub transformer: TransformerSettings,
    /// Put before every text.
    pub prompt: String,
    pub pools_prompt: bool,
    pub pooling_modes: Vec<String>,
    pub normalizes: bool,
    /// How much of the pooled vector is kept.
    pub dimension: usize,
}

impl Pipeline {
    pub fn read(files: &Files) -> Result<Self> {
        let modules: Option<Vec<Module>> = files.optional_json("modules.json")?;
        let first = modules.iter().flatten().next();
        let folder = first.map_or(String::new(), |module| module.path.clone());
        let (pooling, normalizes) = match &modules {
            Some(modules) => read_heads(files, modules)?,
            // sentence-transformers gives a plain BERT mean pooling.
            None => (Value::Null, false),
        };
        let bert: BertConfig = files.config(&within(&folder, "config.json"), "bert")?;
        bert.check()?;
        let mut classes = bert.architectures.iter().flatten();
        ensure!(
            modules.is_some() || classes.all(|class| class != "BertForSequenceClassification"),
            "it is a `BertForSequenceClassification`, such as a cross-encoder, and makes no embeddings"
        );

        let settings: ModelSettings = files
            .optional_json("config_sentence_transformers.json")?
            .unwrap_or_default();
        if let Some(kind) = settings.model_type {
            ensure!(
                kind == "SentenceTransformer",
                "it is a `{kind}`; only a `SentenceTransformer` is supported"
            );
        }
        let prompt = match &settings.default_prompt_name {
            Some(name) => settings.prompts.get(name).cloned().with_context(|| {
                format!("`default_prompt_name` is `{name}`, which is not among its `prompts`")
            })?,
            None => None,
        };
        let pooling_modes = pooling_modes(&pooling)?;
        let pooled = pooling_modes.len().saturating_mul(bert.hidden_size);
        ensure!(settings.truncate_dim != Some(0), "`truncate_dim` is 0");
        Ok(Self {
            transformer: read_transformer(files, &folder)?,
            prompt: prompt.unwrap_or_default(),
            pools_prompt: pooling["include_prompt"] != false,
            dimension: pooled.min(settings.truncate_dim.unwrap_or(pooled)),
            folder,
            bert,
            pooling_modes,
            normalizes,
        })
    }
}

/// The pooling module's settings, and whether a `Normalize` follows it.
fn read_heads(files: &Files, modules: &[Module]) -> Result<(Value, bool)> {
    let classes: Vec<&str> = modules.iter().map(Module::class).collect();
    let normalizes = match classes[..] {
        ["Transformer", "Pooling"] => false,
        ["Transformer", "Pooling", "Normalize"] => true,
        _ => bail!(
            "modules.json lists [{}]; only Transformer, Pooling and then perhaps Normalize are supported",
            classes.join(", ")
        ),
    };
    if normalizes {
        let file = within(&modules[2].path, "config.json");
        let settings = files.optional_json(&file)?.unwrap_or_default();
        for key in ["module_input_name", "module_output_name"] {
            ensure_default(&settings, &file, key, "sentence_embedding")?;
        }
    }
    let pooling = files.json(&within(&modules[1].path, "config.json"))?;
    Ok((pooling, normalizes))
}

fn read_transformer(files: &Files, folder: &str) -> Result<TransformerSettings> {
    let file = within(folder, "sentence_bert_config.json");
    let Some(settings) = files.optional_json::<Value>(&file)? else {
        return Ok(TransformerSettings::default());
    };
    ensure_default(&settings, &file, "transformer_task", "feature-extraction")?;
    ensure_default(&settings, &file, "module_output_name", "token_embeddings")?;
    let text = &settings["modality_config"]["text"];
    ensure_default(text, &file, "method_output_name", "last_hidden_state")?;
    let overrides = [
        "config_args",
        "config_kwargs",
        "model_args",
        "model_kwargs",
        "tokenizer_args",
        "processor_kwargs",
        "processing_kwargs",
        "query_expansion",
        "query_length",
        "document_length",
    ];
    ensure_absent(&settings, &file, &overrides)?;
    ensure_absent(&settings["modality_config"], &file, &["message"])?;
    serde_json::from_value(settings).with_context(|| format!("reading {file}"))
}

fn ensure_default(settings: &Value, file: &str, key: &str, default: &str) -> Result<()> {
    let value = &settings[key];
    ensure!(
        value.is_null() || value == default,
        "`{key}` in {file} is {value}; only \"{default}\" is supported"
    );
    Ok(())
}

fn pooling_modes(pooling: &Value) -> Result<Vec<String>> {
    let is_flag = |key: &str| POOLING_MODES.iter().any(|&(_, flag)| flag == key);
    for (key, value) in pooling.as_object().into_iter().flatten() {
        ensure!(
            !key.starts_with("pooling_mode_") || (is_flag(key) && value.is_boolean()),
            "`{key}: {value}` in the pooling module is not supported"
        );
    }
    let named = match &pooling["pooling_mode"] {
        Value::Null => {
            let set = POOLING_MODES
                .iter()
                .filter(|(_, flag)| pooling[flag] == true);
            set.map(|&(name, _)| name.into()).collect()
        }
        Value::Array(names) => names.clone(),
        name => vec![name.clone()],
    };
    if named.is_empty() {
        return Ok(vec!["mean".into()]);
    }
    let known = |name: &Value| {
        let mode = POOLING_MODES.iter().find(|(mode, _)| name == mode);
        mode.map(|(mode, _)| mode.to_string())
            .with_context(|| format!("the pooling mode {name} is not supported"))
    };
    named.iter().map(known).collect()
}
