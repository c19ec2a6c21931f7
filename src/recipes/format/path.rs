//! Paths in recipes.

use crate::catalog::Path;

pub fn path_of(text: &str) -> Result<Path, String> {
    text.parse().map_err(|error| format!("`{text}` is not a path: {error}"))
}
