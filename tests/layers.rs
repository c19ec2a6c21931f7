//! The table of folders in `docs/contributing.md` is the rule: each uses only the rows below its own. Inside a folder,
//! at any depth, no files or subfolders use each other in a circle.
#![cfg(test)]

#[path = "layers/circles.rs"]
mod circles;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

#[test]
fn each_folder_uses_only_those_below_it() {
    let rows = rows();
    let mut folders = BTreeSet::new();
    for file in sources(Path::new("src")) {
        let within = file.strip_prefix("src").unwrap().with_extension("");
        let folder = within.iter().next().unwrap().to_str().unwrap();
        if folder == "lib" || folder == "main" {
            continue;
        }
        let own = rows.get(folder).unwrap_or_else(|| panic!("`{folder}` has no row"));
        let depth = within.iter().filter(|step| *step != "mod").count();
        for used in names_from_root(&fs::read_to_string(&file).unwrap(), depth) {
            let is_allowed = used == folder || rows.get(&used).is_none_or(|row| row > own);
            assert!(is_allowed, "{} uses `{used}`, which is not below `{folder}`", file.display());
        }
        folders.insert(folder.to_owned());
    }
    assert_eq!(folders, rows.into_keys().collect());
}

#[test]
fn no_folder_has_a_circle_inside() {
    let read = |file: PathBuf| {
        (file.strip_prefix("src").unwrap().to_str().unwrap().to_owned(), fs::read_to_string(&file).unwrap())
    };
    let circles = circles::among(sources(Path::new("src")).into_iter().map(read));
    assert!(circles.is_empty(), "\n{}", circles.join("\n"));
}

#[test]
fn a_circle_is_seen_however_it_is_written_and_tests_make_none() {
    let circles = |module: &str, b: &str| {
        let module = format!("mod a;\nmod b;\npub use a::{{A, c::C as D}};\n{module}");
        let files = [("f/mod.rs", &*module), ("f/a/mod.rs", ""), ("f/a/c.rs", "use crate::f::b::B;"), ("f/b.rs", b)];
        circles::among(files.map(|(name, text)| (name.to_owned(), text.to_owned())))
    };
    for b in ["use super::A;", "use super::{a::{self}};\nfn f(_: a::A) {}", "use crate::f;\nfn f(_: f::D) {}"] {
        let found = circles("", b);
        assert!(found.len() == 1 && found[0].starts_with("f: a uses b (B), b uses a ("), "{b}: {found:?}");
    }
    assert_eq!(circles("struct M;", "use super::M;"), ["f: a uses b (B), b uses mod (M), mod uses a (A)"]);
    for b in ["// super::A", r#"const S: &str = "super::A";"#, "#[cfg(test)]\nmod t {\n    use crate::f::A;\n}\n"] {
        assert_eq!(circles("", b), [""; 0], "{b}");
    }
}

#[test]
fn every_way_of_naming_a_folder_is_seen() {
    let source = "use crate::a::B;\nuse crate::{c, d::{self, E}};\nuse super::super::f;\nuse super::g;\n// crate::h";
    assert_eq!(names_from_root(source, 2), ["a", "c", "d", "self", "E", "f"]);
}

/// Each folder's row, counted from the top.
fn rows() -> BTreeMap<String, usize> {
    let page = fs::read_to_string("docs/contributing.md").unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("Folders\n")).unwrap();
    let cells = section.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
    cells.enumerate().flat_map(|(row, (cell, _))| cell.split("`, `").map(move |name| (name.to_owned(), row))).collect()
}

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then(|| path.to_owned())),
    }
}

/// What a module `depth` below the crate's root names from there, comments aside.
fn names_from_root(source: &str, depth: usize) -> Vec<String> {
    let code = Vec::from_iter(source.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
    let paths = Regex::new(&format!(r"(?:crate::|(?:super::){{{depth}}})([a-z_]+|\{{[^;]*)")).unwrap();
    let named = paths.captures_iter(&code).map(|path| path[1].replace(|c: char| !c.is_alphanumeric() && c != '_', " "));
    named.flat_map(|names| Vec::from_iter(names.split_whitespace().map(str::to_owned))).collect()
}
