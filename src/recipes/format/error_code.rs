//! The errors that a read expects.

use crate::wire::AwsError;

/// `entry` is a status, a code or `*Ending`. Text after a colon must be in the message too.
pub fn matches(entry: &str, error: &AwsError) -> bool {
    let (code, text) = code_and_text(entry);
    let is_its_code = code.strip_prefix('*').map_or(code == error.code, |ending| error.code.ends_with(ending));
    (is_its_code || code.parse() == Ok(error.status)) && error.message.contains(text)
}

/// Whether one error may match both entries.
pub fn may_overlap(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|it| code_and_text(it).0.trim_start_matches('*'));
    one.ends_with(other) || other.ends_with(one) || [one, other].iter().any(|it| it.parse::<u16>().is_ok())
}

fn code_and_text(entry: &str) -> (&str, &str) {
    entry.split_once(": ").unwrap_or((entry, ""))
}

#[cfg(test)]
mod tests {
    use super::may_overlap;

    #[test]
    fn entries_overlap_unless_their_codes_cannot_be_the_same() {
        for entry in ["NoSuchKey", "*SuchKey", "404", "NoSuchKey: gone"] {
            assert!(may_overlap(entry, "NoSuchKey") && may_overlap("NoSuchKey", entry), "{entry}");
        }
        assert!(!may_overlap("NoSuchTagSet", "NoSuchKey") && !may_overlap("*TagSet", "*Key"));
    }
}
