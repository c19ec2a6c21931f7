//! The ways in which a name can be spelt.

use regex::Regex;
use serde::Deserialize;

/// A regular expression for a whole name. It captures `name`, and may capture `in` and `account`. A form without
/// `name` marks spellings that cannot be traced.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct NameForm(pub Regex);

impl NameForm {
    /// The form of `instance/{name}`.
    pub fn of_template(template: &str) -> Result<Self, String> {
        let pattern = regex::escape(template).replace(r"\{name\}", "(?<name>.+)").replace(r"\{in\}", "(?<in>[^/]+)");
        Self::try_from(pattern)
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl TryFrom<String> for NameForm {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        Regex::new(&format!("^(?s:{pattern})$")).map(Self).map_err(|error| error.to_string())
    }
}
