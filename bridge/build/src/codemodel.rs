//! Reads a configured project's flags and libraries from CMake's file API.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::library::{self, Library, Usage};
use crate::{Error, Result, Sdk, cargo, files};

pub(crate) struct Codemodel {
    source_dir: PathBuf,
    build_dir: PathBuf,
    targets: Vec<Value>,
}

impl Codemodel {
    /// Asks the next run of CMake in `build_dir` to describe the project.
    pub fn request(build_dir: &Path) -> Result<()> {
        let queries = build_dir.join(".cmake/api/v1/query");
        files::create_dir(&queries)?;
        files::write(queries.join("codemodel-v2"), "").map(drop)
    }

    pub fn read(build_dir: &Path, profile: &str) -> Result<Self> {
        let replies = build_dir.join(".cmake/api/v1/reply");
        let follow = |reference: &Value| read_json(&replies.join(text(&reference["jsonFile"])));
        // The last index by name is the current one.
        let mut indices = files::entries(&replies).into_iter();
        let index = indices.rfind(|path| files::name(path).starts_with("index-"));
        let index = read_json(&index.unwrap_or(replies.join("index.json")))?;
        let model = follow(&index["reply"]["codemodel-v2"])?;
        // Only generators with several configurations have a choice.
        let chosen = list(&model["configurations"]).find(|each| each["name"] == profile);
        let configuration = chosen.unwrap_or(&model["configurations"][0]);
        Ok(Self {
            source_dir: text(&model["paths"]["source"]).into(),
            build_dir: build_dir.into(),
            targets: list(&configuration["targets"])
                .map(follow)
                .collect::<Result<_>>()?,
        })
    }

    /// Reruns the build script when the project changes, also outside its own folder.
    pub fn watch_sources(&self) {
        cargo::watch_tree(&self.source_dir);
        for target in &self.targets {
            cargo::watch_tree(&self.source_dir.join(text(&target["paths"]["source"])));
            for source in list(&target["sources"]) {
                cargo::watch(&self.source_dir.join(text(&source["path"])));
            }
            let groups = list(&target["compileGroups"]);
            for include in groups.flat_map(|group| list(&group["includes"])) {
                if include["isSystem"] != true {
                    cargo::watch_tree(Path::new(text(&include["path"])));
                }
            }
        }
    }

    /// Adds the flags that CMake would compile and link the executable `probe` with.
    pub fn add_usage(&self, probe: &str, cuda: Option<&Sdk>, usage: &mut Usage) -> Result<()> {
        let probe = self.targets.iter().find(|target| target["name"] == probe);
        let probe = probe.ok_or_else(|| Error::tool("CMake did not describe the probe target"))?;
        let mut groups = list(&probe["compileGroups"]);
        if let Some(group) = groups.find(|group| group["language"] == "CXX") {
            add_compile_flags(group, usage);
        }
        self.add_libraries(&probe["link"]["commandFragments"], cuda, usage);

        let is_linked = |target: &&Value| {
            let path = self.build_dir.join(text(&target["artifacts"][0]["path"]));
            target["type"] == "OBJECT_LIBRARY" || usage.libraries.contains(&Library::Whole(path))
        };
        let linked = self.targets.iter().filter(is_linked);
        let mut groups = linked.flat_map(|target| list(&target["compileGroups"]));
        if let Some(flags) = groups.find_map(relocatable_architectures) {
            usage.architecture_flags = Some(flags);
        }
        Ok(())
    }

    fn add_libraries(&self, fragments: &Value, cuda: Option<&Sdk>, usage: &mut Usage) {
        // Flags with no backtrace are the build type's, not a target's.
        let wanted = list(fragments).filter(|f| f["role"] != "flags" || has_origin(f));
        let wanted: Vec<_> = wanted.collect();
        let all_words = wanted.iter().flat_map(|fragment| words(fragment));
        let folder = |word: String| Some(self.build_dir.join(word.strip_prefix("-L")?));
        let mut folders: Vec<_> = all_words.filter_map(folder).collect();
        folders.extend(cuda.iter().flat_map(|sdk| sdk.library_dirs()).cloned());

        for fragment in wanted {
            for word in words(fragment) {
                let found = match word.strip_prefix("-l") {
                    Some(name) => {
                        library::search(name, &folders).ok_or(Library::System(name.into()))
                    }
                    None if is_redundant(&word) => continue,
                    None if word.starts_with('-') || fragment["role"] == "flags" => {
                        Err(Library::Flag(word))
                    }
                    None => Ok(self.build_dir.join(word)),
                };
                match found {
                    Ok(path) => usage.link_found(path, cuda),
                    Err(other) => usage.link(other),
                }
            }
        }
    }
}

fn add_compile_flags(group: &Value, usage: &mut Usage) {
    for include in list(&group["includes"]) {
        usage.include_system(Path::new(text(&include["path"])));
    }
    let defines = list(&group["defines"]).map(|each| format!("-D{}", text(&each["define"])));
    let fragments = list(&group["compileCommandFragments"]).filter(|f| has_origin(f));
    // The project's warnings are for its own code.
    let is_warning = |flag: &str| flag.starts_with("-W") || flag.starts_with("-pedantic");
    let options = fragments.flat_map(words).filter(|flag| !is_warning(flag));
    usage
        .compile_flags
        .extend(defines.chain(options).map(Into::into));
    // 98 is the one older standard with a greater number.
    let standard = text(&group["languageStandard"]["standard"]).parse().ok();
    usage.standard = usage
        .standard
        .max(standard.filter(|year| (20..98).contains(year)));
}

/// The flags that choose a group's GPU architectures, if its device code is relocatable.
fn relocatable_architectures(group: &Value) -> Option<Vec<String>> {
    let flags: Vec<_> = list(&group["compileCommandFragments"])
        .flat_map(words)
        .collect();
    let options = ["--generate-code", "-gencode", "--gpu-architecture", "-arch"];
    let mut chosen = Vec::new();
    for (index, flag) in flags.iter().enumerate() {
        let is_value = index > 0 && options.contains(&flags[index - 1].as_str());
        if is_value || options.iter().any(|option| flag.starts_with(option)) {
            chosen.push(flag.clone());
        }
    }
    flags
        .iter()
        .any(|flag| flag == "-rdc=true")
        .then_some(chosen)
}

/// Whether a linker flag asks for what is done anyway for every library.
fn is_redundant(flag: &str) -> bool {
    let topics = [
        "-rpath",
        "whole-archive",
        "as-needed",
        "-state",
        "-group",
        "-Bstatic",
        "-Bdynamic",
    ];
    flag.starts_with("-L") || flag.starts_with("-Wl,") && topics.iter().any(|t| flag.contains(t))
}

fn has_origin(fragment: &Value) -> bool {
    !fragment["backtrace"].is_null()
}

fn words(fragment: &Value) -> Vec<String> {
    shlex::Shlex::new(text(&fragment["fragment"])).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// CMake leaves empty lists out.
fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn read_json(path: &Path) -> Result<Value> {
    let bytes = fs::read(path).map_err(Error::at(path))?;
    serde_json::from_slice(&bytes).map_err(|cause| Error::at(path)(cause.into()))
}
