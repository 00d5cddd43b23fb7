//! Downloads into the cache that Hugging Face's own clients use.
//!
//! hf-hub 0.5 keeps the cache. Its downloader wants headers that mirrors send only for `HEAD`, and
//! that of version 1 brings 200 crates, so the two requests are made here.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use atomic_write_file::AtomicWriteFile;
use hf_hub::{Cache, Repo};
use ureq::http::{Request, Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use crate::Progress;

const PATIENCE: Duration = Duration::from_secs(60);

/// One model on the hub. All its files come from one commit: the cached one, if there is any.
pub struct Repository {
    name: String,
    cache: Cache,
    agent: Agent,
    commit: OnceCell<String>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether the hub could have a model of this name.
pub fn is_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.split('/').count() <= 2 && name.split('/').all(is_part)
}

impl Repository {
    pub fn new(name: &str) -> Self {
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .timeout_connect(Some(PATIENCE))
            .timeout_recv_response(Some(PATIENCE * 5));
        Self {
            name: name.into(),
            cache: variable("HF_HUB_CACHE")
                .map_or_else(Cache::from_env, |path| Cache::new(path.into())),
            agent: config.build().into(),
            commit: OnceCell::new(),
        }
    }

    /// Where `file` is on this machine, or `None` if the model has no such file.
    pub fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        let commit = self.commit()?;
        let [path, absence] =
            ["snapshots", ".no_exist"].map(|kind| self.folder().join(kind).join(commit).join(file));
        if !path.exists() && !absence.exists() {
            self.download(file, commit, &path, &absence)
                .with_context(|| format!("downloading {file}"))?;
        }
        Ok(path.exists().then_some(path))
    }

    fn folder(&self) -> PathBuf {
        let repository = Repo::model(self.name.clone());
        self.cache.path().join(repository.folder_name())
    }

    fn commit(&self) -> Result<&str> {
        if self.commit.get().is_none() {
            let commit = match fs::read_to_string(self.folder().join("refs/main")) {
                Ok(commit) if is_commit(&commit) => commit,
                _ => self.look_up().context("it is no folder here")?,
            };
            self.commit.get_or_init(|| commit);
        }
        Ok(self.commit.get().expect("it was just set"))
    }

    fn look_up(&self) -> Result<String> {
        let response = self.request("HEAD", "main", "config.json")?;
        let commit = response.headers().get("x-repo-commit");
        let commit = commit.and_then(|commit| commit.to_str().ok());
        let Some(commit) = commit.filter(|commit| is_commit(commit)) else {
            bail!(
                "the hub answered {}; check the name, and set HF_TOKEN if the model is private",
                response.status()
            );
        };
        let cached = self.cache.model(self.name.clone()).create_ref(commit);
        cached.with_context(|| format!("writing to {}", self.folder().display()))?;
        Ok(commit.into())
    }

    fn download(&self, file: &str, commit: &str, path: &Path, absence: &Path) -> Result<()> {
        let _progress = Progress::spinner(format!("downloading {file}"));
        let mut response = self.request("GET", commit, file)?;
        let status = response.status();
        if status == StatusCode::NOT_FOUND {
            create_parent(absence)?;
            File::create(absence)?;
            return Ok(());
        }
        ensure!(status == StatusCode::OK, "the hub answered {status}");
        create_parent(path)?;
        let mut partial = AtomicWriteFile::open(path)?;
        io::copy(&mut response.body_mut().as_reader(), &mut partial)?;
        Ok(partial.commit()?)
    }

    fn request(&self, method: &str, revision: &str, file: &str) -> Result<Response<Body>> {
        let offline = variable("HF_HUB_OFFLINE").unwrap_or_default();
        ensure!(
            !["1", "on", "yes", "true"].contains(&offline.to_lowercase().as_str()),
            "it is not in {}, and HF_HUB_OFFLINE is set",
            self.cache.path().display()
        );
        let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let endpoint = endpoint.trim_end_matches('/');
        let url = format!("{endpoint}/{}/resolve/{revision}/{file}", self.name);
        let mut request = Request::builder().method(method).uri(url);
        if let Some(token) = variable("HF_TOKEN").or_else(|| Cache::from_env().token()) {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let response = self.agent.run(request.body(())?);
        response.with_context(|| format!("reaching {endpoint}"))
    }
}

fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn create_parent(path: &Path) -> Result<()> {
    let parent = path.parent().expect("it is inside the cache");
    fs::create_dir_all(parent).with_context(|| format!("creating {}", parent.display()))
}
