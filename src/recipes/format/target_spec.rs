//! Reads one line of a recipe that picks resources out of a request or an answer: `object Key in Bucket`.

use super::path::path_of;
use super::resource_type::{TargetSpec, TypeSpec};

impl TryFrom<String> for TargetSpec {
    type Error = String;

    fn try_from(line: String) -> Result<Self, String> {
        let mut words = line.split_whitespace();
        let word = words.next().unwrap_or_default();
        let kind = match word.strip_prefix('@') {
            Some(path) => TypeSpec::CloudFormation(path_of(path)?),
            None => TypeSpec::of(word),
        };
        let mut spec = Self::new(kind, words.next().filter(|path| *path != "-").map(path_of).transpose()?);
        while let Some(keyword) = words.next() {
            let word = words.next().ok_or_else(|| format!("nothing follows `{keyword}` in `{line}`"))?;
            match keyword {
                "each" => spec.each = Some(path_of(word)?),
                "in" => {
                    let piece = |path| (path != "-").then(|| path_of(path)).transpose();
                    spec.within = word.split(',').map(piece).collect::<Result<_, _>>()?;
                }
                "at" => spec.region = Some(path_of(word)?),
                "owner" => spec.account = Some(path_of(word)?),
                "if" => spec.only_if = Some(word.to_owned().try_into()?),
                "unless" => spec.unless = Some(word.to_owned().try_into()?),
                "when" => spec.when = Some(word.to_owned().try_into()?),
                "or" => spec.default = Some(word.into()),
                "else" => spec.fallback = Some(word.into()),
                _ => return Err(format!("`{keyword}` is not a keyword, in `{line}`")),
            }
        }
        Ok(spec)
    }
}
