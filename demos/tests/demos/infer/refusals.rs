//! What is not implemented, or is damaged, is named.

use std::fs;

use safetensors::Dtype;
use serde_json::json;

use super::{INFER, bert, resnet};
use crate::support::Demo;

const EMBED: &str = "embed --device host";

#[test]
fn unsupported_settings_of_a_bert() {
    let (sentence, model) = (
        "sentence_bert_config.json",
        "config_sentence_transformers.json",
    );
    for (file, key, value, named) in [
        ("config.json", "model_type", json!("mpnet"), "`mpnet`"),
        (
            "config.json",
            "position_embedding_type",
            json!("relative_key"),
            "`relative_key`",
        ),
        ("config.json", "hidden_act", json!("silu"), "`silu`"),
        ("config.json", "is_decoder", json!(true), "`is_decoder`"),
        (
            "config.json",
            "auto_map",
            json!({"AutoModel": "x"}),
            "`auto_map`",
        ),
        (
            "config.json",
            "num_attention_heads",
            json!(0),
            "`num_attention_heads`",
        ),
        ("config.json", "hidden_size", json!(3u64 << 40), "shape"),
        (
            "config.json",
            "num_hidden_layers",
            json!(3),
            "encoder.layer.2",
        ),
        ("config.json", "vocab_size", json!("many"), "config.json"),
        (
            "pooling/config.json",
            "pooling_mode",
            json!("median"),
            "median",
        ),
        (
            "pooling/config.json",
            "pooling_mode_new",
            json!(true),
            "pooling_mode_new",
        ),
        (sentence, "max_seq_length", json!(2), "maximum length of 2"),
        (
            sentence,
            "transformer_task",
            json!("fill-mask"),
            "fill-mask",
        ),
        (model, "model_type", json!("SparseEncoder"), "SparseEncoder"),
        (model, "default_prompt_name", json!("query"), "`query`"),
        (
            "tokenizer.json",
            "model",
            json!({"type": "Other"}),
            "tokenizer.json",
        ),
    ] {
        bert::model()
            .set(file, key, value)
            .demo(EMBED)
            .fail(&[named]);
    }
}

#[test]
fn other_modules_and_paths_that_leave_the_model() {
    for (index, key, value, named) in [
        (2, "type", "sentence_transformers.models.Dense", "Dense"),
        (1, "type", "custom.Pooling", "custom.Pooling"),
        (1, "path", "../elsewhere", "outside"),
    ] {
        let mut model = bert::model();
        model.files.get_mut("modules.json").unwrap()[index][key] = value.into();
        model.demo(EMBED).fail(&[named]);
    }
}

#[test]
fn a_cross_encoder() {
    let class = "BertForSequenceClassification";
    let mut model = bert::model().set("config.json", "architectures", [class]);
    model.files.remove("modules.json");
    model.demo(EMBED).fail(&[class]);
}

#[test]
fn missing_and_damaged_files() {
    for file in [
        "config.json",
        "tokenizer.json",
        "pooling/config.json",
        "model.safetensors",
    ] {
        let mut demo = bert::model().demo(EMBED);
        let path = demo.path("model").join(file);
        let contents = fs::read(&path).unwrap();
        fs::write(&path, &contents[..contents.len() - 1]).unwrap();
        demo.fail(&[file]);
        fs::write(&path, "version https://git-lfs").unwrap();
        demo.fail(&[file, "git lfs pull"]);
        fs::remove_file(&path).unwrap();
        demo.fail(&["has no", file]);
    }
    Demo::new(INFER, "embed --device host --model ./absent").fail(&["no such folder"]);
    bert::model().demo("embed absent.txt").fail(&["absent.txt"]);
}

#[test]
fn weights_that_are_not_numbers() {
    let mut model = bert::model();
    model
        .tensors
        .get_mut("embeddings.LayerNorm.bias")
        .unwrap()
        .1[0] = f64::NAN;
    let mut demo = model.demo("embed texts --device host").file("texts", "a");
    let output = demo.command.output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("not finite"));
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));

    model.dtype = Dtype::I32;
    model.demo(EMBED).fail(&["I32"]);
}

#[test]
fn unsupported_settings_of_a_resnet() {
    let (config, preprocessor) = ("config.json", "preprocessor_config.json");
    for (file, key, value, named) in [
        (config, "model_type", json!("vit"), "`vit`"),
        (
            config,
            "layer_type",
            json!("preactivation"),
            "`preactivation`",
        ),
        (config, "num_channels", json!(1), "`num_channels`"),
        (config, "depths", json!([1]), "`depths`"),
        (config, "id2label", json!({"1": "one"}), "`id2label`"),
        (config, "problem_type", json!("regression"), "`regression`"),
        (
            preprocessor,
            "image_processor_type",
            json!("ViTImageProcessor"),
            "ViT",
        ),
        (
            preprocessor,
            "size",
            json!({"height": 8, "width": 9}),
            "`size`",
        ),
        (preprocessor, "resample", json!(0), "`resample`"),
        (preprocessor, "do_resize", json!(false), "do_resize"),
    ] {
        let model = resnet::Design::default().model().set(file, key, value);
        model.demo("classify x.png --device host").fail(&[named]);
    }
}
