//! Finds files and subfolders that use each other in a circle. It reads source as rustfmt lays it out.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::LazyLock;

use regex::Regex;

/// From the crate's root.
type ModulePath = Vec<String>;
/// Within one folder: for each file or subfolder, those that it uses, with one of the names that it takes from each.
type Uses<'a> = BTreeMap<&'a str, BTreeMap<&'a str, String>>;

struct Module {
    /// The path that each `use` gives a name to.
    imports: BTreeMap<String, Vec<String>>,
    /// What it imports or re-exports, and what its code names.
    paths: BTreeSet<Vec<String>>,
    test_modules: Vec<String>,
}

macro_rules! regex {
    ($pattern:expr) => {{
        static REGEX: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).unwrap());
        &*REGEX
    }};
}

/// Takes each file's path below `src/`, and its text. Describes the shortest circle through each that is in one.
pub fn among(files: impl IntoIterator<Item = (String, String)>) -> Vec<String> {
    let path_of = |file: &str| {
        let steps = file.trim_end_matches(".rs").split('/').filter(|step| !["mod", "lib"].contains(step));
        ModulePath::from_iter(steps.map(str::to_owned))
    };
    let mut modules: BTreeMap<_, _> = files.into_iter().map(|(file, text)| (path_of(&file), read(&text))).collect();
    let tests = modules.iter().flat_map(|(path, module)| module.test_modules.iter().map(|name| child(path, name)));
    let tests = Vec::from_iter(tests);
    modules.retain(|path, _| !tests.iter().any(|test| path.starts_with(test)));

    let mut folders: BTreeMap<&[String], Uses> = BTreeMap::new();
    for (user, module) in &modules {
        for (owner, name) in module.paths.iter().filter_map(|path| definition(&modules, user, path, 0)) {
            let shared = user.iter().zip(owner).take_while(|(one, other)| one == other).count();
            let [from, to] = [user, owner].map(|path| path.get(shared).map_or("mod", String::as_str));
            if from != to {
                folders.entry(&user[..shared]).or_default().entry(from).or_default().entry(to).or_insert(name);
            }
        }
    }
    let described = folders.iter().flat_map(|(folder, uses)| {
        uses.keys().filter_map(|start| shortest_circle(uses, start)).map(move |circle| {
            let steps = circle.iter().zip(circle.iter().cycle().skip(1));
            let steps = steps.map(|(from, to)| format!("{from} uses {to} ({})", uses[from][to]));
            format!("{}: {}", folder.join("/"), Vec::from_iter(steps).join(", "))
        })
    });
    Vec::from_iter(described.collect::<BTreeSet<_>>())
}

fn read(source: &str) -> Module {
    let quoted = regex!(r##"(?s)//[^\n]*|r#".*?"#|\br"[^"]*"|'(?:\\.|[^\\'])'|"(?:\\.|[^\\"])*""##);
    let test_item = regex!(r"(?m)^#\[cfg\(test\)\]\n(?:(?:pub\S* )?mod (\w+);|[^\n]*;$|(?s:.*?)\n\};?$)");
    let import = regex!(r"(?m)^ *(pub\S* )?use ([^;]+);");
    let code = quoted.replace_all(source, "");
    let test_modules = test_item.captures_iter(&code).filter_map(|item| Some(item.get(1)?.as_str().into())).collect();
    let code = test_item.replace_all(&code, "");

    let (mut imports, mut paths) = (BTreeMap::new(), BTreeSet::new());
    for found in import.captures_iter(&code) {
        for (name, path) in imported(&found[2]) {
            assert!(name != "*" || found.get(1).is_none(), "`{}` hides where names are defined", &found[0]);
            paths.insert(path.clone());
            imports.insert(name, path);
        }
    }
    let code = import.replace_all(&code, "");
    let code = regex!(r"(?m)^(pub\S* )?mod \w+;|\.\w+").replace_all(&code, " ");
    let named = regex!(r"\w+(::\w+)*").find_iter(&code);
    paths.extend(named.map(|path| path.as_str().split("::").map(str::to_owned).collect()));
    Module { imports, paths, test_modules }
}

/// Each name that `a::{self, b::C as D}` binds, with its path.
fn imported(tree: &str) -> Vec<(String, Vec<String>)> {
    let (mut found, mut path, mut starts) = (Vec::new(), Vec::new(), vec![0]);
    for token in regex!(r"(?:as )?\w+|[{},*]").find_iter(&format!("{tree},")).map(|token| token.as_str()) {
        let start = *starts.last().unwrap();
        match token {
            "{" => starts.push(path.len()),
            "," | "}" => {
                if path.len() > start {
                    let alias = path.pop_if(|last: &mut String| last.starts_with("as "));
                    path.pop_if(|last| last == "self");
                    found.push((alias.map_or(path.last().unwrap().clone(), |it| it.replace("as ", "")), path.clone()));
                }
                starts.pop_if(|_| token == "}");
                path.truncate(*starts.last().unwrap());
            }
            step => path.push(step.to_owned()),
        }
    }
    found
}

/// The module that defines what `path` means in `user`, and its name there. `None` for a module, or another crate's.
fn definition<'m>(
    modules: &'m BTreeMap<ModulePath, Module>,
    user: &[String],
    path: &[String],
    hops: usize,
) -> Option<(&'m ModulePath, String)> {
    let mut at = user.to_vec();
    for (index, step) in path.iter().enumerate() {
        let rest = &path[index + 1..];
        // A function may have the name of the module that it is re-exported from.
        let import = modules.get(&at).and_then(|module| module.imports.get(step));
        match (step.as_str(), import) {
            ("crate", _) => at.clear(),
            ("super", _) => drop(at.pop()),
            ("self", _) => {}
            _ if modules.contains_key(&child(&at, step)) && (import.is_none() || !rest.is_empty()) => {
                at.push(step.clone());
            }
            (_, Some(import)) if hops < 10 => return definition(modules, &at, &[import, rest].concat(), hops + 1),
            _ => return Some((modules.get_key_value(&at).filter(|_| index > 0)?.0, step.clone())),
        }
    }
    None
}

/// It starts at the first in the alphabet, so that a circle reads the same from wherever it was found.
fn shortest_circle<'a>(uses: &Uses<'a>, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut trails, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(mut trail) = trails.pop_front() {
        let next = uses.get(trail.last()?).into_iter().flat_map(BTreeMap::keys);
        if next.clone().any(|next| *next == start) {
            let first = (0..trail.len()).min_by_key(|at| trail[*at])?;
            trail.rotate_left(first);
            return Some(trail);
        }
        trails.extend(next.filter(|next| seen.insert(**next)).map(|next| [&trail[..], &[*next]].concat()));
    }
    None
}

fn child(parent: &[String], name: &str) -> ModulePath {
    parent.iter().cloned().chain([name.to_owned()]).collect()
}
