//! A tiny BERT, whose words are single letters, and what it should compute.

use std::f64::consts::PI;

use serde_json::{Map, json};

use super::model::{Model, dot, softmax};

pub const WIDTH: usize = 24;
pub const MAX_LENGTH: usize = 32;
const HEAD_SIZE: usize = 8;
const INNER: usize = 40;
const LAYERS: usize = 2;
const POSITIONS: usize = 48;
const SPECIAL: [&str; 4] = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"];

pub fn model() -> Model {
    let words = SPECIAL
        .map(String::from)
        .into_iter()
        .chain(('a'..='z').map(String::from));
    let vocabulary: Map<_, _> = words.zip(0..).map(|(word, id)| (word, id.into())).collect();
    let words = vocabulary.len();
    let module = |path: &str, class: &str| json!({"path": path, "type": format!("sentence_transformers.models.{class}")});
    let config = json!({
        "model_type": "bert", "vocab_size": words, "hidden_size": WIDTH,
        "num_hidden_layers": LAYERS, "num_attention_heads": WIDTH / HEAD_SIZE,
        "intermediate_size": INNER, "max_position_embeddings": POSITIONS, "hidden_act": "gelu_new",
    });
    // Its own padding and truncation are there to be overridden.
    let tokenizer = json!({
        "version": "1.0", "added_tokens": [], "normalizer": null, "decoder": null,
        "truncation": {"direction": "Right", "max_length": 5, "strategy": "LongestFirst", "stride": 0},
        "padding": {
            "strategy": {"Fixed": 5}, "direction": "Right", "pad_to_multiple_of": null,
            "pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]",
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "model": {
            "type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100, "vocab": vocabulary,
        },
    });
    let modules = [
        ("", "Transformer"),
        ("pooling", "Pooling"),
        ("norm", "Normalize"),
    ];
    let mut model = Model::new([
        ("config.json", config),
        ("tokenizer.json", tokenizer),
        (
            "modules.json",
            modules.map(|(path, class)| module(path, class)).into(),
        ),
        (
            "pooling/config.json",
            json!({"pooling_mode_mean_tokens": true}),
        ),
        (
            "sentence_bert_config.json",
            json!({"max_seq_length": MAX_LENGTH}),
        ),
    ]);

    for (kind, rows) in [("word", words), ("position", POSITIONS), ("token_type", 2)] {
        let name = format!("embeddings.{kind}_embeddings.weight");
        model.add(name, &[rows, WIDTH], 0.0, 1.0);
    }
    let mut norms = vec!["embeddings".into()];
    for layer in 0..LAYERS {
        let name = |part: &str| format!("encoder.layer.{layer}.{part}");
        for part in ["self.query", "self.key", "self.value", "output.dense"] {
            model.add_linear(&name(&format!("attention.{part}")), WIDTH, WIDTH);
        }
        model.add_linear(&name("intermediate.dense"), INNER, WIDTH);
        model.add_linear(&name("output.dense"), WIDTH, INNER);
        norms.extend([name("attention.output"), name("output")]);
    }
    for owner in norms {
        model.add(format!("{owner}.LayerNorm.weight"), &[WIDTH], 1.0, 0.3);
        model.add(format!("{owner}.LayerNorm.bias"), &[WIDTH], 0.0, 0.3);
    }
    model
}

fn tokens(text: &str) -> Vec<usize> {
    let id = |word: &str| match word.as_bytes() {
        &[letter @ b'a'..=b'z'] => SPECIAL.len() + usize::from(letter - b'a'),
        _ => 1,
    };
    let words = text.split_whitespace().map(id).take(MAX_LENGTH - 2);
    [2].into_iter().chain(words).chain([3]).collect()
}

/// The norm of `a + b`.
fn norm(model: &Model, owner: &str, a: &[f64], b: &[f64]) -> Vec<f64> {
    let mean = a.iter().chain(b).sum::<f64>() / WIDTH as f64;
    let x: Vec<_> = a.iter().zip(b).map(|(a, b)| a + b - mean).collect();
    let deviation = (dot(&x, &x) / WIDTH as f64 + 1e-12).sqrt();
    let [scale, bias] = ["weight", "bias"].map(|p| model.get(&format!("{owner}.LayerNorm.{p}")));
    (0..WIDTH)
        .map(|i| x[i] / deviation * scale[i] + bias[i])
        .collect()
}

fn attend(query: &[f64], keys: &[Vec<f64>], values: &[Vec<f64>]) -> Vec<f64> {
    let head = |start: usize| {
        let part = start..start + HEAD_SIZE;
        let score = |key: &Vec<f64>| {
            dot(&query[part.clone()], &key[part.clone()]) / (HEAD_SIZE as f64).sqrt()
        };
        let shares = softmax(&keys.iter().map(score).collect::<Vec<_>>());
        part.map(move |i| {
            shares
                .iter()
                .zip(values)
                .map(|(share, value)| share * value[i])
                .sum()
        })
    };
    (0..WIDTH).step_by(HEAD_SIZE).flat_map(head).collect()
}

/// The last layer's row for each of the text's tokens.
pub fn states(model: &Model, text: &str) -> Vec<Vec<f64>> {
    let row = |kind: &str, index: usize| {
        &model.get(&format!("embeddings.{kind}_embeddings.weight"))[index * WIDTH..][..WIDTH]
    };
    let embed = |(at, token)| {
        let place = row("position", at).iter().zip(row("token_type", 0));
        let place: Vec<_> = place.map(|(a, b)| a + b).collect();
        norm(model, "embeddings", row("word", token), &place)
    };
    let gelu = |x: f64| x / 2.0 * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh());
    let mut rows: Vec<_> = tokens(text).into_iter().enumerate().map(embed).collect();
    for layer in 0..LAYERS {
        let name = |part: &str| format!("encoder.layer.{layer}.{part}");
        let [queries, keys, values] = ["query", "key", "value"].map(|part| {
            let name = name(&format!("attention.self.{part}"));
            Vec::from_iter(rows.iter().map(|x| model.linear(&name, x)))
        });
        for (x, query) in rows.iter_mut().zip(queries) {
            let mixed = model.linear(
                &name("attention.output.dense"),
                &attend(&query, &keys, &values),
            );
            let y = norm(model, &name("attention.output"), x, &mixed);
            let inner = model.linear(&name("intermediate.dense"), &y);
            let inner: Vec<_> = inner.into_iter().map(gelu).collect();
            *x = norm(
                model,
                &name("output"),
                &y,
                &model.linear(&name("output.dense"), &inner),
            );
        }
    }
    rows
}

/// Pools all but the first `skipped` rows.
pub fn pool(states: &[Vec<f64>], mode: &str, skipped: usize) -> Vec<f64> {
    let column = |i: usize| {
        let values: Vec<f64> = states[skipped..].iter().map(|row| row[i]).collect();
        let places: Vec<f64> = (skipped..states.len()).map(|at| at as f64 + 1.0).collect();
        let (sum, count) = (values.iter().sum::<f64>(), values.len() as f64);
        match mode {
            "cls" => values[0],
            "max" => values.into_iter().fold(f64::MIN, f64::max),
            "mean" => sum / count,
            "mean_sqrt_len_tokens" => sum / count.sqrt(),
            "weightedmean" => dot(&values, &places) / places.iter().sum::<f64>(),
            "lasttoken" => values[values.len() - 1],
            _ => panic!("no mode is named {mode}"),
        }
    };
    (0..WIDTH).map(column).collect()
}

pub fn unit(vector: Vec<f64>) -> Vec<f64> {
    let length = dot(&vector, &vector).sqrt();
    vector.into_iter().map(|x| x / length).collect()
}

/// What [`model`] as it stands makes of `text`.
pub fn embedding(model: &Model, text: &str) -> Vec<f64> {
    unit(pool(&states(model, text), "mean", 0))
}

/// Texts of every length from none to beyond the model's.
pub fn texts(count: usize) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(2);
    let text = |index: usize| {
        let words = (0..index * 7 % (MAX_LENGTH + 5)).map(|_| format!("{} ", random.lowercase()));
        words.collect()
    };
    (0..count).map(text).collect()
}
