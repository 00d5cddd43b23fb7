//! Finds Open MPI's OpenSHMEM.

use std::fs;
use std::path::{Path, PathBuf};

use crate::sdk::{beside, in_conda, in_project};
use crate::{Error, Platform, Result, Sdk, cargo, files};

const OLDEST: u32 = 5;

impl Sdk {
    /// Finds Open MPI with OpenSHMEM: in `OPENSHMEM_HOME` if that is set, or else in
    /// `.sdk/openmpi`, beside `oshrun`, or in the conda environment. It is `None` with `DOCS_RS` set.
    ///
    /// # Errors
    ///
    /// If there is none, the error lists where it looked and how to install one.
    pub fn find_openshmem() -> Result<Option<Self>> {
        if cargo::is_docs_only() {
            return Ok(None);
        }
        let candidates = match cargo::setting("OPENSHMEM_HOME") {
            Some(folder) => vec![PathBuf::from(folder)],
            None => [in_project("openmpi"), beside("oshrun"), in_conda()].concat(),
        };
        let mut report = String::new();
        for folder in candidates {
            match open(&folder) {
                Ok(sdk) => return Ok(Some(sdk)),
                Err(reason) => report += &format!("  {} {reason}\n", folder.display()),
            }
        }
        Err(Error::not_found(format!(
            "the `openshmem` feature needs Open MPI {OLDEST} or later, built with OpenSHMEM. It is \
             sought in OPENSHMEM_HOME, or else in .sdk/openmpi, beside oshrun and in CONDA_PREFIX.\n\
             {report}Set OPENSHMEM_HOME, or run this in your project:\n  \
             micromamba create --prefix ./.sdk/openmpi --channel conda-forge openmpi=5"
        )))
    }
}

fn open(folder: &Path) -> Result<Sdk, String> {
    let root = folder.canonicalize().map_err(|_| "does not exist")?;
    let header = root.join("include/shmem.h");
    let text = fs::read_to_string(&header).map_err(|_| "has no include/shmem.h")?;
    cargo::watch(&header);
    let number = |name| files::defined_number(&text, name);
    let version = number("OSHMEM_MAJOR_VERSION").zip(number("OSHMEM_MINOR_VERSION"));
    match version.ok_or("has another OpenSHMEM than Open MPI's")? {
        (major @ ..OLDEST, minor) => Err(format!("is Open MPI {major}.{minor}, which is too old")),
        version => Ok(Sdk::new(Platform::Host, root.clone(), version, &[root])),
    }
}
