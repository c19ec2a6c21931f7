//! A test of a request's parameters.

use serde::Deserialize;

use super::name_form::NameForm;
use super::path::path_of;
use crate::catalog::Path;
use crate::text::unquoted;
use crate::wire::Params;

/// `Path=REGEX`: a value at the path matches in full.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct ParamTest {
    pub path: Path,
    value: NameForm,
}

impl ParamTest {
    pub fn holds(&self, scope: &Params) -> bool {
        self.path.values(scope).into_iter().any(|value| self.value.matches(&unquoted(value)))
    }
}

impl TryFrom<String> for ParamTest {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (path, value) = text.split_once('=').ok_or_else(|| format!("`{text}` has no `=`"))?;
        Ok(Self { path: path_of(path)?, value: value.to_owned().try_into()? })
    }
}
