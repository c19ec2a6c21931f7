//! The Seatbelt profile for macOS, and the `sandbox-exec` command line that applies it.
//!
//! No path is written into the profile. Each is a parameter, so nothing in a name can be read as a rule.
//!
//! Apple publishes no reference, so the profile follows other projects' reports. It has never run on a Mac: the tests
//! check only its text, and `run` checks only that credentials are hidden.

use std::ffi::OsString;
use std::io::{stderr, stdin, stdout};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::Command;

use super::places::{Places, parents};
use crate::cli::routes;

pub const NEEDED: &str = "a /usr/bin/sandbox-exec that takes the profile";
/// Not from the PATH.
const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// Where a path goes in a filter.
const WITHIN: &str = "(subpath {})";
const EXACTLY: &str = "(literal {})";
const SOCKET_WITHIN: &str = "(remote unix-socket (subpath {}))";

struct Profile {
    text: String,
    /// Each is `NAME=PATH`.
    parameters: Vec<OsString>,
}

/// The program to run comes after it.
pub fn command(places: &Places, keychain: bool) -> Command {
    let terminals = [stdin().as_fd(), stdout().as_fd(), stderr().as_fd()].map(nix::unistd::ttyname);
    let profile = Profile::new(places, keychain, terminals.into_iter().flatten());
    let mut command = Command::new(PROGRAM);
    command.arg("-p").arg(profile.text);
    for parameter in profile.parameters {
        command.arg("-D").arg(parameter);
    }
    command
}

impl Profile {
    fn new(places: &Places, keychain: bool, terminals: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut profile = Self { text: include_str!("seatbelt.sb").into(), parameters: Vec::new() };
        let routes::Macos { services, keychain_services, keychain_files } = routes::macos();
        let reached = services.iter().chain(keychain_services.iter().filter(|_| keychain));
        profile.rule("allow mach-lookup", reached.map(|name| format!("(global-name {name:?})")).collect());
        profile.paths("allow file-read-data file-write-data", EXACTLY, terminals);

        let keychains = keychain_files.iter().filter(|_| !keychain).filter_map(|it| routes::expand(it));
        let keychains = Vec::from_iter(keychains.filter_map(|path| path.canonicalize().ok()));
        let hidden = || places.hidden().chain(&places.sockets).chain(&keychains);
        let kept = || places.read_only.iter().chain(&places.watched);
        // A hard link would be a name that no rule has.
        profile.paths("deny file-write* file-link", WITHIN, kept());
        profile.paths("deny file-read* file-write* file-link", WITHIN, hidden());
        // To Seatbelt, connecting to a socket is no use of its file.
        profile.paths("deny network-outbound", SOCKET_WITHIN, hidden());
        // Rules go by name, so no folder on the way may be moved, and none that is missing may be moved into place.
        profile.paths("deny file-write-unlink file-write-create", EXACTLY, parents(hidden().chain(kept())));
        profile.paths("allow file-read*", EXACTLY, &places.readable);
        // `realpath` looks at each folder on the way.
        profile.paths("allow file-read-metadata", EXACTLY, parents(places.readable.iter()));
        profile
    }

    fn paths(&mut self, head: &str, filter: &str, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
        let mut filters = Vec::new();
        for path in paths {
            let name = format!("P{}", self.parameters.len());
            self.parameters.push([format!("{name}=").as_ref(), path.as_ref().as_os_str()].into_iter().collect());
            filters.push(filter.replace("{}", &format!("(param \"{name}\")")));
        }
        self.rule(head, filters);
    }

    /// With no filter, a rule would apply to everything.
    fn rule(&mut self, head: &str, filters: Vec<String>) {
        if !filters.is_empty() {
            self.text += &format!("({head} {})\n", filters.join(" "));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};
    use std::path::PathBuf;

    use regex::Regex;

    use super::super::launch::Launch;
    use super::super::startup::Startup;
    use super::*;

    fn set(paths: &[&str]) -> BTreeSet<PathBuf> {
        paths.iter().map(PathBuf::from).collect()
    }

    fn places() -> Places {
        Places {
            secrets: set(&["/Users/a/.aws", "/Users/a/Library/Application Support/countersign"]),
            browsers: set(&["/Users/a/Library/Application Support/Firefox"]),
            sockets: set(&["/Users/a/.docker/run"]),
            read_only: set(&["/Users/a/work/rules"]),
            watched: set(&["/Users/a/.ssh/config"]),
            readable: set(&["/Users/a/Library/Application Support/countersign/tls/ca.pem"]),
        }
    }

    /// By the last rule on paths that matches, as Seatbelt is documented to decide by those who use it.
    fn allows(profile: &Profile, operation: &str, path: &str) -> bool {
        let values: BTreeMap<_, _> = profile.parameters.iter().filter_map(|it| it.to_str()?.split_once('=')).collect();
        let filter = Regex::new(r#"\((subpath|literal) \(param "(\w+)"\)\)"#).unwrap();
        let decision = |rule: &str| {
            let mut head = rule.strip_prefix('(')?.split('(').next()?.split_whitespace();
            let is_allow = head.next()? == "allow";
            let covers = |it: &str| it.strip_suffix('*').map_or(it == operation, |stem| operation.starts_with(stem));
            let matches = |it: regex::Captures| match &it[1] {
                "subpath" => Path::new(path).starts_with(values[&it[2]]),
                _ => path == values[&it[2]],
            };
            (head.any(covers) && filter.captures_iter(rule).any(matches)).then_some(is_allow)
        };
        profile.text.lines().rev().find_map(decision).unwrap_or(true)
    }

    #[test]
    fn secrets_are_closed_and_work_is_open() {
        let profile = Profile::new(&places(), false, ["/dev/ttys003"]);
        for (operation, path, is_allowed) in [
            ("file-read-data", ".aws/sso/cache/token.json", false),
            ("file-write-create", ".aws/config", false),
            ("file-link", ".aws/credentials", false),
            ("file-read-data", "Library/Application Support/countersign/operator.token", false),
            ("file-read-data", "Library/Application Support/Firefox/Profiles/a/storage", false),
            ("file-read-data", "Library/Application Support/countersign/tls/ca.pem", true),
            ("file-write-data", "Library/Application Support/countersign/tls/ca.pem", false),
            ("file-read-metadata", "Library/Application Support/countersign/tls", true),
            ("file-read-data", "Library/Application Support/countersign/tls", false),
            ("network-outbound", ".docker/run/docker.sock", false),
            ("file-read-data", "work/rules/a.cedar", true),
            ("file-write-data", "work/rules/a.cedar", false),
            ("file-link", "work/rules/a.cedar", false),
            ("file-write-create", ".ssh/config", false),
            ("file-write-create", ".ssh", false),
            ("file-write-unlink", "work", false),
            ("file-write-unlink", ".docker", false),
            ("file-write-unlink", "Library/Application Support", false),
            ("file-write-unlink", "work/main.tf", true),
            ("file-write-create", ".awsome", true),
        ] {
            assert_eq!(allows(&profile, operation, &format!("/Users/a/{path}")), is_allowed, "{operation} {path}");
        }
    }

    #[test]
    fn every_route_of_the_launch_and_of_the_list_is_in_it() {
        let launch = Launch { hidden: vec!["/no/state".into()], ..Launch::default() };
        let places = Places::new(&launch, Path::new("/no/program"), &Startup::default());
        let profile = Profile::new(&places, false, [""; 0]);
        let home = dirs::home_dir().unwrap().canonicalize().unwrap();
        for path in ["/no/state/master.key", home.join(".awsvault/keys").to_str().unwrap()] {
            assert!(!allows(&profile, "file-read-data", path), "{path}");
        }
        assert!(!allows(&profile, "network-outbound", home.join(".colima/default/docker.sock").to_str().unwrap()));
        assert!(!allows(&profile, "file-write-data", "/no/program"));
    }

    #[test]
    fn a_name_is_never_part_of_the_text() {
        let name = "/Users/a/\")) (allow default) ;\n\\ {} é=";
        let mut odd = places();
        odd.read_only = set(&[&format!("{name}/rules")]);
        let [plain, odd] = [places(), odd].map(|places| Profile::new(&places, false, [""; 0]));
        assert_eq!(plain.text, odd.text);
        assert!(!allows(&odd, "file-write-data", &format!("{name}/rules/a")));
    }

    #[test]
    fn each_line_is_a_whole_rule_and_no_path_rule_is_left_without_a_filter() {
        for places in [places(), Places::default()] {
            let profile = Profile::new(&places, true, [""; 0]);
            let rules = Vec::from_iter(profile.text.lines().filter(|it| !it.is_empty() && !it.starts_with(';')));
            assert_eq!(rules[..2], ["(version 1)", "(allow default)"]);
            for rule in &rules[2..] {
                assert_eq!(rule.matches('(').count(), rule.matches(')').count(), "{rule}");
                let needs_filter = ["(allow", "file-read", "file-write", "network"].iter().any(|it| rule.contains(it));
                assert!(!needs_filter || rule.matches('(').count() > 1, "{rule}");
            }
            assert_eq!(profile.text.matches("(param ").count(), profile.parameters.len());
        }
    }

    #[test]
    fn the_keychain_is_reached_only_on_request_and_the_clipboard_never() {
        for keychain in [false, true] {
            let text = Profile::new(&places(), keychain, [""; 0]).text;
            let (_, after) = text.split_once("(deny mach-lookup)").unwrap();
            assert_eq!(after.contains(r#"(global-name "com.apple.SecurityServer")"#), keychain);
            assert!(after.contains("com.apple.trustd.agent") && !after.contains("pasteboard"));
        }
    }
}
