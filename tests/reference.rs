//! The manual's reference pages say what the source says. What stands between `<!-- generated: NAME -->` and
//! `<!-- end -->` in them comes from clap's definitions, and from the comments on the config file's structs.
#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::{env, fs, iter, process};

use clap::{Arg, ArgAction, Command, CommandFactory};
use regex::{Captures, Regex};

const COMMANDS: &str = "docs/reference/commands.md";
const SETTINGS: &str = "docs/reference/settings.md";
/// The config file's tables, each with the file and the struct that it is read into.
const TABLES: [(&str, &str, &str); 5] = [
    ("accounts.NAME", "src/cli/account_options.rs", "AccountOptions"),
    ("slack", "src/console/chat/slack.rs", "SlackSettings"),
    ("webhook", "src/console/chat/webhook.rs", "WebhookSettings"),
    ("guard", "src/stacks/guard.rs", "Guard"),
    ("assessor", "src/assessor/mod.rs", "Settings"),
];

/// A setting's name, form, default and meaning.
type Setting = [String; 4];

#[test]
fn the_pages_are_up_to_date() {
    let cli = cli();
    let tables = TABLES.map(|(name, file, of)| (name, settings_table(keys(file, of))));
    let settings = [("serve", settings_table(serve_flags(&cli)))].into_iter().chain(tables).collect();
    let common = common_items(&cli);
    let sections = Vec::from_iter(all_commands(&cli).into_iter().map(|command| section(command, &common)));
    let commands = vec![("common", common.join("\n")), ("commands", sections.join("\n\n"))];
    for (path, parts) in [(COMMANDS, commands), (SETTINGS, settings)] {
        let page = fs::read_to_string(path).unwrap();
        let fresh = parts.iter().fold(page.clone(), |page, (name, part)| {
            let start = format!("<!-- generated: {name} -->");
            let (before, rest) = page.split_once(&start).unwrap_or_else(|| panic!("{path} has no {start}"));
            format!("{before}{start}\n\n{part}\n\n<!-- end -->{}", rest.split_once("<!-- end -->").unwrap().1)
        });
        match env::var_os("REGENERATE") {
            Some(_) => fs::write(path, fresh).unwrap(),
            None => assert!(page == fresh, "{path} is out of date: run `REGENERATE=1 cargo test --test reference`"),
        }
    }
}

/// The program names the keys that it takes when it meets one that it does not.
#[test]
fn the_settings_listed_are_those_that_the_config_file_takes() {
    let names = |settings: Vec<Setting>| BTreeSet::from_iter(settings.into_iter().map(|[name, ..]| name));
    let mut top = names(serve_flags(&cli()));
    top.extend(TABLES.map(|(name, ..)| name.trim_end_matches(".NAME").to_owned()));
    let tables = TABLES.map(|(name, file, of)| (format!("[{name}]"), names(keys(file, of))));
    for (heading, listed) in iter::once((String::new(), top)).chain(tables) {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("config.toml"), format!("{heading}\nno-such-key = 1")).unwrap();
        let mut serve = process::Command::new(env!("CARGO_BIN_EXE_countersign"));
        let said = serve.arg("serve").arg("--state").arg(folder.path()).output().unwrap().stderr;
        let said = String::from_utf8(said).unwrap();
        let (_, expected) = said.split_once("`no-such-key`, expected").unwrap_or_else(|| panic!("{said}"));
        assert_eq!(listed, expected.split('`').skip(1).step_by(2).map(str::to_owned).collect(), "{heading}");
    }
}

fn cli() -> Command {
    let mut cli = countersign::cli::Cli::command().disable_help_subcommand(true);
    cli.build();
    cli
}

/// Every command and subcommand, each before its own subcommands.
fn all_commands(of: &Command) -> Vec<&Command> {
    subcommands(of).flat_map(|command| iter::once(command).chain(all_commands(command))).collect()
}

/// The other flags of `serve` are settings, and a flag that subcommands inherit stands under their parent.
fn listed_arguments(command: &Command) -> Vec<&Arg> {
    let is_setting = |it: &Arg| command.get_name() == "serve" && it.get_id() != "config";
    let is_listed = |it: &&Arg| !is_setting(it) && (!it.is_global_set() || command.has_subcommands());
    own_arguments(command).into_iter().filter(is_listed).collect()
}

/// The items of the flags that are the same in several commands. Where those differ under one name, the first is taken.
fn common_items(cli: &Command) -> Vec<String> {
    let flags = all_commands(cli).into_iter().flat_map(listed_arguments).filter(|it| !it.is_positional());
    let items = Vec::from_iter(flags.map(|flag| (flag.get_long().unwrap(), item(flag))));
    let common = items.iter().rev().filter(|it| items.iter().filter(|other| other == it).count() > 1);
    BTreeMap::from_iter(common.cloned()).into_values().collect()
}

fn section(command: &Command, common: &[String]) -> String {
    let name = command.get_bin_name().unwrap().trim_start_matches("countersign ");
    let about = command.get_about().unwrap_or_else(|| panic!("`{name}` has no help")).to_string();
    let arguments = listed_arguments(command);
    let (shared, own): (Vec<&Arg>, Vec<&Arg>) = arguments.iter().partition(|it| common.contains(&item(it)));
    let shared = Vec::from_iter(shared.iter().map(|flag| format!("`--{}`", flag.get_long().unwrap()))).join(", ");
    let takes = if shared.is_empty() { shared } else { format!(" Takes {shared}.") };
    let heading = format!("{} {name}", if name.contains(' ') { "###" } else { "##" });
    let items = Vec::from_iter(own.into_iter().map(item)).join("\n");
    format!("{heading}\n\n{}{takes}\n\n{items}", sentence(&about)).trim_end().into()
}

fn subcommands(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|command| !command.is_hide_set())
}

/// Without those that every command takes.
fn own_arguments(command: &Command) -> Vec<&Arg> {
    let is_own = |it: &&Arg| !(it.is_hide_set() || ["help", "version", "state"].contains(&it.get_id().as_str()));
    command.get_arguments().filter(is_own).collect()
}

fn item(argument: &Arg) -> String {
    let short = argument.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
    let (meaning, default) = help(argument);
    let default = default.map(|default| format!(" Default: {default}.")).unwrap_or_default();
    let required = if argument.is_required_set() && !argument.is_positional() { " Required." } else { "" };
    format!("- `{short}{argument}`: {meaning}{default}{required}")
}

/// The meaning, with the choices if it has any, and the default.
fn help(argument: &Arg) -> (String, Option<String>) {
    let text = argument.get_help().map(ToString::to_string).unwrap_or_default();
    let (mut meaning, stated) = split_default(&text, argument.get_id().as_str());
    if !argument.get_action().takes_values() {
        return (meaning, stated);
    }
    let choices = Vec::from_iter(argument.get_possible_values().iter().map(|choice| match choice.get_help() {
        Some(help) => format!("<br>`{}`: {}", choice.get_name(), sentence(&help.to_string())),
        None => format!("`{}`", choice.get_name()),
    }));
    match choices.first() {
        Some(first) if first.starts_with("<br>") => meaning += &format!("{}<br>", choices.concat()),
        Some(_) => meaning += &format!(" One of {}.", choices.join(", ")),
        None => {}
    }
    (meaning, stated.or(argument.get_default_values().first().map(|value| format!("`{}`", value.display()))))
}

fn split_default(text: &str, of: &str) -> (String, Option<String>) {
    let parts = text.strip_suffix(']').and_then(|text| text.split_once("[default: "));
    let (meaning, default) =
        parts.map_or((text, None), |(meaning, default)| (meaning.trim(), Some(flags_as_code(default))));
    assert!(!meaning.is_empty(), "`{of}` has no help");
    (sentence(meaning), default)
}

fn serve_flags(cli: &Command) -> Vec<Setting> {
    let flags = own_arguments(cli.find_subcommand("serve").unwrap());
    let setting = |flag: &Arg| {
        let value = flag.get_value_names().and_then(<[_]>::first).map(ToString::to_string).unwrap_or_default();
        let (form, unset) = match flag.get_action() {
            ArgAction::SetTrue => ("boolean".into(), "false"),
            ArgAction::Append => (format!("list of `{value}`"), "none"),
            _ => (format!("`{value}`"), "none"),
        };
        let (meaning, default) = help(flag);
        [flag.get_long().unwrap().into(), form, default.unwrap_or(unset.into()), meaning]
    };
    flags.into_iter().filter(|flag| flag.get_id() != "config").map(setting).collect()
}

/// A field that states no default is required, unless it is an `Option`.
fn keys(file: &str, name: &str) -> Vec<Setting> {
    let source = fs::read_to_string(file).unwrap();
    let fields = source.split_once(&format!("pub struct {name} {{\n")).unwrap().1.split_once("\n}").unwrap().0;
    let field = Regex::new(r"((?: +///.*\n)*)(?: +#.*\n)* +(?:pub\S* )?(\w+): (Option<)?(\w+).*").unwrap();
    let setting = |field: Captures| {
        let comment = Vec::from_iter(field[1].lines().map(|line| line.trim_start_matches([' ', '/']))).join(" ");
        let (meaning, default) = split_default(&comment, &field[2]);
        let unset = if field.get(3).is_some() { "none" } else { "required" };
        let form = match &field[4] {
            "String" | "Mode" => "string",
            "PathBuf" => "path",
            "PostUrl" => "URL",
            "bool" => "boolean",
            "u32" | "f64" => "number",
            "Vec" => "list",
            "HashMap" | "BTreeMap" => "table",
            other => panic!("say here how a `{other}` is written in TOML"),
        };
        [field[2].replace('_', "-"), form.into(), default.unwrap_or(unset.into()), meaning]
    };
    field.captures_iter(fields).map(setting).collect()
}

fn settings_table(settings: Vec<Setting>) -> String {
    let rows = settings.into_iter().map(|[name, form, default, meaning]| [format!("`{name}`"), form, default, meaning]);
    table(["Setting", "Form", "Default", "Meaning"], rows)
}

/// Empty if there are no rows.
fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = String::from_iter(rows.map(|row| format!("\n| {} |", row.map(|it| it.replace('|', "\\|")).join(" | "))));
    if rows.is_empty() { rows } else { format!("| {} |\n|{}{rows}", head.join(" | "), "---|".repeat(N)) }
}

fn sentence(text: &str) -> String {
    format!("{}.", flags_as_code(text).trim_end_matches('.'))
}

fn flags_as_code(text: &str) -> String {
    let code_or_flag = Regex::new(r"`[^`]*`|--[a-z][a-z-]*").unwrap();
    code_or_flag.replace_all(text, |found: &Captures| format!("`{}`", found[0].trim_matches('`'))).into()
}
