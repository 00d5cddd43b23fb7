//! A model's files, wherever they are.

use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::hub::{self, Repository};

pub enum Files {
    Folder(PathBuf),
    Hub(Box<Repository>),
}

impl Files {
    /// A folder if there is one of this name, and otherwise a model on the hub.
    pub fn open(model: &str) -> Result<Self> {
        let path = Path::new(model);
        if path.is_dir() {
            return Ok(Self::Folder(path.into()));
        }
        ensure!(!path.exists(), "that is a file; give the model's folder");
        ensure!(hub::is_name(model), "there is no such folder");
        Ok(Self::Hub(Box::new(Repository::new(model))))
    }

    /// The contents of `name`, if the model has it.
    pub fn find(&self, name: &str) -> Result<Option<(PathBuf, Vec<u8>)>> {
        // Some names come from the model's own files.
        let mut parts = Path::new(name).components();
        ensure!(
            parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir)),
            "{name} is outside the model's folder"
        );
        let path = match self {
            Self::Folder(folder) => {
                Some(folder.join(name)).filter(|path| path.symlink_metadata().is_ok())
            }
            Self::Hub(repository) => repository.find(name)?,
        };
        let Some(path) = path else { return Ok(None) };
        let bytes = fs::read(&path).with_context(|| format!("reading {}", path.display()))?;
        ensure!(
            !bytes.starts_with(b"version https://git-lfs"),
            "{} is only a Git LFS pointer; run `git lfs pull`",
            path.display()
        );
        Ok(Some((path, bytes)))
    }

    pub fn optional_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let Some((path, bytes)) = self.find(name)? else {
            return Ok(None);
        };
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        serde_json::from_slice(json).with_context(|| format!("reading {}", path.display()))
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.optional_json(name)?
            .with_context(|| format!("it has no {name}"))
    }

    /// Reads a config.json. Another architecture is refused before its fields can confuse.
    pub fn config<T: DeserializeOwned>(&self, name: &str, model_type: &str) -> Result<T> {
        let config: Value = self.json(name)?;
        match config["model_type"].as_str() {
            Some(found) if found == model_type => {}
            Some(found) => bail!("its architecture is `{found}`; this command runs `{model_type}`"),
            None => bail!("{name} has no `model_type`"),
        }
        ensure_absent(&config, name, &["auto_map", "quantization_config"])?;
        self.json(name)
    }
}

/// Refuses settings that would change the answer and are not implemented.
pub fn ensure_absent(config: &Value, file: &str, keys: &[&str]) -> Result<()> {
    for &key in keys {
        let value = &config[key];
        let is_empty = value.as_object().is_some_and(|fields| fields.is_empty());
        ensure!(
            value.is_null() || *value == false || is_empty,
            "`{key}` in {file} is not supported"
        );
    }
    Ok(())
}

/// The activation that transformers means by `name`.
pub fn activation(name: &str) -> Result<gpubridge::dnn::Activation> {
    use gpubridge::dnn::Activation;
    Ok(match name {
        "relu" => Activation::Relu,
        "gelu" | "gelu_python" => Activation::Gelu,
        "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" => Activation::GeluTanh,
        _ => bail!("`hidden_act` is `{name}`; only relu and the forms of gelu are supported"),
    })
}
