//! A channel's secrets.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// From `file` if one is named, and otherwise from the environment.
pub fn secret(file: Option<&PathBuf>, setting: &str, variable: &str) -> Result<String> {
    let read = |file: &Path| std::fs::read_to_string(file).with_context(|| format!("cannot read {setting}"));
    let text = file.map_or_else(|| Ok(std::env::var(variable).unwrap_or_default()), |file| read(file))?;
    let secret = text.trim_start_matches('\u{feff}').trim();
    ensure!(!secret.is_empty(), "a secret is missing or empty: give {setting}, or set {variable}");
    Ok(secret.to_owned())
}
