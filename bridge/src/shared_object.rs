//! Loads native code from bytes: host modules and plugin libraries.
//!
//! The code is mapped from a private copy. So its file may be overwritten while it runs, and a new
//! version at the same path really is loaded, where `dlopen` would return the old one.

use std::ffi::{OsStr, c_void};
use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use object::elf;
use object::read::elf::{Dyn, ElfFile64, ProgramHeader};
use object::{Architecture, NativeEndian, Object, ObjectKind, ObjectSection, ObjectSymbol};

use crate::ffi;

/// A shared object that has been checked but not run.
pub struct Image<'a>(ElfFile64<'a, NativeEndian>);

impl<'a> Image<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, String> {
        if !bytes.starts_with(&elf::ELFMAG) {
            return Err("it is not a shared library".into());
        }
        let file = ElfFile64::parse(bytes)
            .map_err(|error| format!("it is cut off or damaged ({error})"))?;
        // The loader would map a missing segment all the same, and die of SIGBUS.
        if file
            .elf_program_headers()
            .iter()
            .any(|segment| segment.data(NativeEndian, bytes).is_err())
        {
            return Err("it is cut off".into());
        }
        if file.kind() != ObjectKind::Dynamic {
            return Err("it is not a shared library".into());
        }
        let native = if cfg!(target_arch = "aarch64") {
            Architecture::Aarch64
        } else {
            Architecture::X86_64
        };
        if file.architecture() != native {
            return Err(format!(
                "it is built for {:?}, not {native:?}",
                file.architecture()
            ));
        }
        Ok(Self(file))
    }

    /// The initial contents of an exported variable.
    pub fn exported_data(&self, name: &str) -> Option<&'a [u8]> {
        let symbol = self
            .0
            .dynamic_symbols()
            .find(|symbol| symbol.name() == Ok(name))?;
        let section = self.0.section_by_index(symbol.section_index()?).ok()?;
        section.data_range(symbol.address(), symbol.size()).ok()?
    }

    fn dynamic_entries(
        &self,
        tag: elf::DynamicTag,
    ) -> impl Iterator<Item = &'a elf::Dyn64<NativeEndian>> {
        let bytes = self.0.data();
        let table = self
            .0
            .elf_program_headers()
            .iter()
            .find_map(|segment| segment.dynamic(NativeEndian, bytes).ok()?);
        table
            .unwrap_or_default()
            .iter()
            .filter(move |entry| entry.tag(NativeEndian) == tag)
    }

    fn dynamic_strings(&self, tag: elf::DynamicTag) -> impl Iterator<Item = &'a OsStr> {
        let strings = self.0.elf_dynamic_symbol_table().strings();
        self.dynamic_entries(tag).filter_map(move |entry| {
            entry
                .string(NativeEndian, strings)
                .ok()
                .map(OsStr::from_bytes)
        })
    }

    /// The dependencies that a run path with `$ORIGIN` finds, for a file in the folder `origin`.
    fn neighbours(&self, origin: &Path) -> Vec<PathBuf> {
        let run_paths = self
            .dynamic_strings(elf::DT_RUNPATH)
            .chain(self.dynamic_strings(elf::DT_RPATH));
        let folders: Vec<PathBuf> = run_paths
            .flat_map(std::env::split_paths)
            .filter_map(|folder| {
                let rest = folder
                    .strip_prefix("$ORIGIN")
                    .or_else(|_| folder.strip_prefix("${ORIGIN}"));
                Some(origin.join(rest.ok()?))
            })
            .collect();
        self.dynamic_strings(elf::DT_NEEDED)
            .filter_map(|name| {
                folders
                    .iter()
                    .map(|folder| folder.join(name))
                    .find(|path| path.is_file())
            })
            .collect()
    }

    /// `origin` is the folder that the image came from, if any.
    ///
    /// # Safety
    /// This runs the image's code.
    pub unsafe fn load(&self, origin: Option<&Path>) -> Result<SharedObject, String> {
        // An exception that left `dlopen` would leave the loader locked for ever. So the copy says
        // that it has no initialisers, and they are run below, where a throw can be caught.
        let mut bytes = self.0.data().to_vec();
        let mut initializers = 0..0;
        let first = |tag| self.dynamic_entries(tag).next();
        if let (Some(array), Some(size)) = (first(elf::DT_INIT_ARRAY), first(elf::DT_INIT_ARRAYSZ))
        {
            let start = array.d_val(NativeEndian) as usize;
            initializers = start..start + size.d_val(NativeEndian) as usize;
            let offset = (&raw const size.d_val).addr() - self.0.data().as_ptr().addr();
            bytes[offset..][..size_of::<u64>()].fill(0);
        }
        let (file, path) = memory_file(&bytes)
            .map_err(|error| format!("it cannot be copied to memory: {error}"))?;

        let open = |path: &Path| {
            // SAFETY: the caller vouches for the code, and so for what it depends on.
            unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| {
                std::error::Error::source(&error)
                    .unwrap_or(&error)
                    .to_string()
            })
        };
        // The copy has no folder, so these are loaded first and it finds them by name.
        let neighbours = origin
            .map(|origin| self.neighbours(origin))
            .unwrap_or_default();
        let _neighbours = neighbours
            .iter()
            .map(|path| open(path))
            .collect::<Result<Vec<_>, _>>()?;
        let handle = open(&path)
            .map_err(|reason| explain(reason, &path, &neighbours))?
            .into_raw();
        let object = SharedObject {
            handle,
            file: ManuallyDrop::new(file),
            path,
        };

        let mut link_map: *const usize = std::ptr::null();
        // SAFETY: the handle is open, and a link map's first field is the load address.
        let base = unsafe {
            libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut link_map).cast());
            *link_map
        };
        for entry in initializers.step_by(size_of::<usize>()) {
            // SAFETY: the loader has relocated this array of function addresses.
            unsafe { ffi::run_initializer(*((base + entry) as *const usize)) }.map_err(
                |thrown| {
                    format!(
                        "a static initialiser threw: {}",
                        crate::error::decode(thrown)
                    )
                },
            )?;
        }
        Ok(object)
    }
}

/// Rewords what the loader said of the copy at `path`.
fn explain(reason: String, path: &Path, neighbours: &[PathBuf]) -> String {
    let Some((subject, problem)) = reason.split_once(": ") else {
        return reason;
    };
    if Path::new(subject) == path {
        problem.into()
    } else if !problem.starts_with("cannot open") {
        reason
    } else if neighbours.iter().any(|path| path.ends_with(subject)) {
        format!("it needs {subject}, whose SONAME is not that; link it with -Wl,-soname,{subject}")
    } else {
        format!("it needs {reason}; put that in a folder of its run path or of LD_LIBRARY_PATH")
    }
}

fn memory_file(bytes: &[u8]) -> std::io::Result<(File, PathBuf)> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"gpubridge".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(std::io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and ours.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(bytes)?;
    // By number, so that a debugger, whose "self" is another process, can open it too.
    let path = Path::new("/proc/self/fd")
        .canonicalize()?
        .join(file.as_raw_fd().to_string());
    Ok((file, path))
}

/// Loaded code, which is unloaded on drop.
pub struct SharedObject {
    handle: *mut c_void,
    file: ManuallyDrop<File>,
    path: PathBuf,
}

// SAFETY: the dynamic loader is thread-safe.
unsafe impl Send for SharedObject {}
// SAFETY: as above.
unsafe impl Sync for SharedObject {}

impl SharedObject {
    /// The symbol's address, or 0.
    pub fn symbol(&self, name: &str) -> usize {
        // SAFETY: the handle is open, and the symbol is not used here.
        unsafe {
            let library = ManuallyDrop::new(Library::from_raw(self.handle));
            library
                .get::<*mut c_void>(name.as_bytes())
                .map_or(0, |symbol| symbol.into_raw() as usize)
        }
    }
}

impl Drop for SharedObject {
    fn drop(&mut self) {
        // SAFETY: whoever uses the code holds this object. RTLD_NOLOAD runs nothing.
        let is_still_loaded = unsafe {
            drop(Library::from_raw(self.handle));
            Library::open(Some(&self.path), RTLD_NOW | libc::RTLD_NOLOAD).is_ok()
        };
        // Code with live thread-local objects stays loaded. Its descriptor then stays open, or the
        // next image would get the same path and the loader would take it for this one.
        if !is_still_loaded {
            // SAFETY: the file is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) }
        }
    }
}

/// # Safety
/// This runs the image's code.
pub unsafe fn load_shared_object(image: &[u8]) -> Result<Box<SharedObject>, String> {
    // SAFETY: as the caller vouches.
    let object = Image::parse(image).and_then(|image| unsafe { image.load(None) });
    object
        .map(Box::new)
        .map_err(|reason| format!("this is no module for the host: {reason}"))
}
