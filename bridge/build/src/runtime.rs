//! C++ runtimes that are linked into the program: finding one, and building against it.

mod torch;
pub(crate) mod xla;

use std::path::{Path, PathBuf};

use crate::{Build, Error, Result, cargo, sdk};

/// A runtime that a Cargo feature of gpubridge links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Runtime {
    /// libtorch, which also holds Gloo and TensorPipe.
    Torch,
    /// XLA's StreamExecutor, as TensorFlow ships it.
    Xla,
}

/// How one runtime is found.
struct Recipe {
    /// Its Cargo feature, and its folder under `.sdk`.
    feature: &'static str,
    /// Its name, and the versions that are supported.
    wanted: &'static str,
    /// If this is set, it names the only place.
    variable: &'static str,
    /// The folder that its wheel unpacks to.
    package: &'static str,
    /// Reads the runtime in a folder, or says why it cannot be used.
    open: fn(&Path) -> Result<Installation, String>,
    /// What to give `pip install`.
    requirement: &'static str,
}

/// A runtime's files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Installation {
    /// The folder that holds `include`.
    pub root: PathBuf,
    /// Such as `2.11.0`.
    pub version: String,
    /// The folders of its headers.
    pub include_dirs: Vec<PathBuf>,
    /// The shared libraries that a program loads, whether or not it calls them.
    pub libraries: Vec<PathBuf>,
    /// Whether it was built for CUDA too.
    pub has_cuda: bool,
    /// What its headers must be compiled with.
    flags: &'static [&'static str],
}

impl Runtime {
    fn recipe(self) -> &'static Recipe {
        match self {
            Self::Torch => &torch::RECIPE,
            Self::Xla => &xla::RECIPE,
        }
    }

    /// Finds it; a dependent of gpubridge gets the one that gpubridge used. It is `None` with
    /// `DOCS_RS` set.
    ///
    /// # Errors
    ///
    /// If no supported version is there. The error lists where it looked, what it found there, and
    /// how to install one.
    pub fn find(self) -> Result<Option<Installation>> {
        if cargo::is_docs_only() {
            return Ok(None);
        }
        let recipe = self.recipe();
        let Recipe {
            feature,
            wanted,
            variable,
            requirement,
            ..
        } = recipe;
        let named = cargo::published(&recipe.key()).or_else(|| cargo::setting(variable));
        if let Some(folder) = named {
            return recipe.open_in(folder.as_ref()).map(Some).map_err(|reason| {
                Error::not_found(format!(
                    "{variable} is {}, which {reason}. Point it at {wanted}, or unset it to search \
                     the usual places",
                    folder.display()
                ))
            });
        }

        let in_python = || {
            let folders = sdk::python_path().into_iter();
            let holds_it = |folder: &PathBuf| folder.join(recipe.package).is_dir();
            folders.filter(holds_it).collect()
        };
        let in_project = format!(".sdk/{feature} in the package or above it");
        let places: [(&str, &dyn Fn() -> Vec<PathBuf>); 2] = [
            (&in_project, &|| sdk::in_project(feature)),
            ("pip wheels of python3", &in_python),
        ];
        let mut report = format!("  {variable}: not set\n");
        for (place, candidates) in places {
            let candidates = candidates();
            if candidates.is_empty() {
                report += &format!("  {place}: nothing\n");
            }
            for folder in candidates {
                match recipe.open_in(&folder) {
                    Ok(found) => return Ok(Some(found)),
                    Err(reason) => report += &format!("  {place}: {} {reason}\n", folder.display()),
                }
            }
        }
        Err(Error::not_found(format!(
            "the `{feature}` feature needs {wanted}, and none was found in:\n{report}\
             Set {variable}, or run this in your project (no GPU needed):\n  \
             python3 -m pip install --target .sdk/{feature} {requirement}"
        )))
    }
}

impl Recipe {
    fn key(&self) -> String {
        format!("{}_root", self.feature)
    }

    /// `folder` is the runtime's own, or the one that its wheel was installed into.
    fn open_in(&self, folder: &Path) -> Result<Installation, String> {
        let folder = folder.canonicalize().map_err(|_| "does not exist")?;
        let package = folder.join(self.package);
        (self.open)(if package.is_dir() { &package } else { &folder })
    }
}

impl Build {
    /// Uses a runtime's headers, and links its libraries with an rpath.
    ///
    /// # Errors
    ///
    /// As for [`Runtime::find`].
    pub fn link_runtime(&mut self, runtime: Runtime) -> Result<&mut Self> {
        let Some(found) = runtime.find()? else {
            return Ok(self);
        };
        cargo::publish(&runtime.recipe().key(), found.root.display());
        for folder in &found.include_dirs {
            // As one argument, which nvcc hands on whole.
            let mut flag = std::ffi::OsString::from("-isystem");
            flag.push(folder);
            self.flag(flag);
        }
        for flag in found.flags {
            self.flag(flag);
        }
        for library in &found.libraries {
            self.shared_library(library);
        }
        Ok(self)
    }
}
