//! The forms of names and parameters, from `catalog/findings/suggestions.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::catalog::Pattern;

#[expect(clippy::expect_used, reason = "the file is built in, and a test reads it")]
pub static FORMS: LazyLock<Forms> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../catalog/findings/suggestions.toml")).expect("suggestions.toml is valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Forms {
    pub incidental: Pattern,
    pub input: Pattern,
    pub reference: Pattern,
    pub dated: Pattern,
    pub hidden: Pattern,
}
