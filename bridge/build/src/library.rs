//! Libraries that a build links, and the flags that their users compile with.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::{Error, Result, Sdk, cargo, files};

/// A library as the builder was told of it.
#[derive(Clone, Debug)]
pub(crate) enum Dependency {
    Static(PathBuf),
    Shared(PathBuf),
    Cuda(String),
    PkgConfig(String),
}

/// A library as the linker is told of it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Library {
    /// An archive with all its members, so that their initialisers run.
    Whole(PathBuf),
    /// A shared library that is loaded even if nothing calls it.
    Kept(PathBuf),
    /// An archive or shared library that supplies only what is referenced.
    OnDemand(PathBuf),
    /// A name for the linker to find in its own folders.
    System(String),
}

/// What the dependencies of a build add up to.
#[derive(Default)]
pub(crate) struct Usage {
    pub compile_flags: Vec<OsString>,
    pub libraries: Vec<Library>,
}

impl Usage {
    pub fn add(&mut self, dependency: &Dependency, cuda: Option<&Sdk>) -> Result<()> {
        match (dependency, cuda) {
            (Dependency::Static(path), _) => self.link(Library::Whole(files::existing(path)?)),
            (Dependency::Shared(path), _) => self.link(Library::Kept(files::existing(path)?)),
            (Dependency::Cuda(name), Some(sdk)) => self.link(Library::OnDemand(sdk.library(name)?)),
            (Dependency::Cuda(_), None) => {}
            (Dependency::PkgConfig(name), _) => self.add_package(name)?,
        }
        Ok(())
    }

    pub fn add_cuda_runtime(&mut self, sdk: &Sdk) -> Result<()> {
        let name = match cargo::text_setting("GPUBRIDGE_CUDART").as_deref() {
            None | Some("static") => "cudart_static",
            Some("shared") => "cudart",
            Some(other) => {
                return Err(Error::configuration(format!(
                    "GPUBRIDGE_CUDART is `{other}`, but must be `static` or `shared`"
                )));
            }
        };
        self.link(Library::OnDemand(sdk.library(name)?));
        for name in ["dl", "rt", "pthread"] {
            self.link(Library::System(name.into()));
        }
        Ok(())
    }

    fn add_package(&mut self, name: &str) -> Result<()> {
        let package = pkg_config::Config::new()
            .cargo_metadata(false)
            .print_system_cflags(false)
            .probe(name)
            .map_err(|cause| Error::not_found(cause.to_string().trim()))?;
        for folder in &package.include_paths {
            self.include_system(folder);
        }
        let mut defines: Vec<_> = package.defines.iter().collect();
        defines.sort();
        for (name, value) in defines {
            self.compile_flags.push(define_flag(name, value.as_deref()));
        }
        for path in package.link_files {
            self.link(Library::complete(path));
        }
        for name in package.libs {
            let found = search(&name, &package.link_paths);
            self.link(found.map_or(Library::System(name), Library::complete));
        }
        Ok(())
    }

    /// Adds a folder of headers whose warnings are not the user's to fix.
    pub fn include_system(&mut self, folder: &Path) {
        self.compile_flags
            .extend(["-isystem".into(), folder.into()]);
    }

    pub fn link(&mut self, library: Library) {
        if let Some(path) = library.path() {
            cargo::watch(path);
        }
        if !self.libraries.contains(&library) {
            self.libraries.push(library);
        }
    }

    /// The folders of the shared libraries, each once, except those that the loader searches.
    pub fn rpaths(&self) -> Vec<&Path> {
        let paths = self.libraries.iter().filter_map(Library::path);
        let mut folders = Vec::new();
        for folder in paths.filter(|p| !is_archive(p)).filter_map(Path::parent) {
            if !folders.contains(&folder) && !is_system_folder(folder) {
                folders.push(folder);
            }
        }
        folders
    }
}

impl Library {
    /// Links `path` so that all its initialisers run, unless it belongs to the system.
    pub fn complete(path: PathBuf) -> Self {
        if path.parent().is_some_and(is_system_folder) {
            Self::OnDemand(path)
        } else if is_archive(&path) {
            Self::Whole(path)
        } else {
            Self::Kept(path)
        }
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Whole(path) | Self::Kept(path) | Self::OnDemand(path) => Some(path),
            Self::System(_) => None,
        }
    }
}

/// The file that `-lNAME` picks from `folders`.
pub(crate) fn search(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let names = match name.strip_prefix(':') {
        Some(exact) => vec![exact.to_owned()],
        None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
    };
    let in_folder = |dir: &PathBuf| names.iter().map(|n| dir.join(n)).find(|p| p.is_file());
    folders.iter().find_map(in_folder)
}

pub(crate) fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "a")
}

fn is_system_folder(folder: &Path) -> bool {
    let is_multiarch = files::name(folder).contains("-linux-");
    let base = folder.parent().filter(|_| is_multiarch).unwrap_or(folder);
    let system = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];
    system.map(Path::new).contains(&base)
}

pub(crate) fn define_flag(name: &str, value: Option<&str>) -> OsString {
    match value {
        Some(value) => format!("-D{name}={value}").into(),
        None => format!("-D{name}").into(),
    }
}
