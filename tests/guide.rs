//! Each example in docs/plugins.md is an excerpt of a file that is compiled and run.

use std::fs;
use std::path::Path;

const COMPILED: [&str; 5] = [
    "examples",
    "tests/build.rs",
    "tests/conformance/ops",
    "tests/outside",
    "tests/plugins",
];

/// Without indentation, and so that a match is of whole lines.
fn lines_of(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    format!("\n{}\n", lines.join("\n"))
}

fn read_all(path: &Path, sources: &mut Vec<String>) {
    if path.is_file() {
        sources.push(lines_of(&fs::read_to_string(path).unwrap()));
    } else if !path.ends_with("target") {
        for entry in fs::read_dir(path).unwrap() {
            read_all(&entry.unwrap().path(), sources);
        }
    }
}

#[test]
fn examples_are_excerpts_of_compiled_files() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut sources = Vec::new();
    for path in COMPILED {
        read_all(&root.join(path), &mut sources);
    }
    let guide = fs::read_to_string(root.join("docs/plugins.md")).unwrap();
    let blocks = guide.split("```").skip(1).step_by(2);
    let examples: Vec<_> = blocks
        .map(|block| block.split_once('\n').unwrap())
        .filter(|(language, _)| !["sh", "text"].contains(language))
        .collect();
    assert!(!examples.is_empty());
    for (_, code) in examples {
        let excerpt = lines_of(code);
        let is_compiled = sources.iter().any(|source| source.contains(&excerpt));
        assert!(is_compiled, "no compiled file has:\n{code}");
    }
}
