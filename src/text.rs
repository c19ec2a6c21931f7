//! Text as people and patterns read it.

use std::borrow::Cow;

use crate::value::Value;

/// A string without its quotes, and anything else as JSON. AWS often takes `"30"` and `30` for the same.
pub fn unquoted(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}

/// `1 call`, or `2 calls`.
pub fn counted(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// The `first` of `count` things: `i-1`, or `i-1 and 2 more`.
pub fn and_more(first: &str, count: usize) -> String {
    if count > 1 { format!("{first} and {} more", count - 1) } else { first.to_owned() }
}

/// `DeleteDBInstance` is `delete DB instance`.
pub fn words(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let is_lower = |at: usize| letters.get(at).is_some_and(char::is_ascii_lowercase);
    let mut words = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let starts_word = letter.is_ascii_uppercase() && is_lower(at + 1);
        if at > 0 && (starts_word || letter.is_ascii_uppercase() && is_lower(at - 1)) {
            words.push(' ');
        }
        words.push(if starts_word { letter.to_ascii_lowercase() } else { *letter });
    }
    words
}

/// At most `bytes` of it, and then `…` if there was more.
pub fn clipped(text: &str, bytes: usize) -> Cow<'_, str> {
    match text.split_at_checked(text.floor_char_boundary(bytes)) {
        Some((start, rest)) if !rest.is_empty() => format!("{start}…").into(),
        _ => text.into(),
    }
}

/// Spells out control, direction and invisible characters, so that they are seen and not obeyed.
pub fn visible(text: &str) -> Cow<'_, str> {
    if text.chars().all(is_plain) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if is_plain(letter) { shown.push(letter) } else { shown.extend(letter.escape_default()) }
    }
    Cow::Owned(shown)
}

/// Whether `typed` is `name`, as it is or as it is shown. Nobody can count spaces on a page.
pub fn reads_as(typed: &str, name: &str) -> bool {
    visible(typed).split_whitespace().eq(visible(name).split_whitespace())
}

/// The standard library knows which characters print as themselves, but also escapes quotes and backslashes.
fn is_plain(letter: char) -> bool {
    let blank = matches!(letter, '\u{115f}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{ffa0}');
    matches!(letter, ' '..='~') || letter.escape_debug().len() == 1 && !blank
}

#[cfg(test)]
mod tests {
    use super::visible;

    #[test]
    fn controls_and_direction_marks_are_spelled_out_and_other_text_is_not() {
        assert_eq!(visible("a\x1b[2J\r\n\u{202e}\u{200b}\u{9b}"), r"a\u{1b}[2J\r\n\u{202e}\u{200b}\u{9b}");
        assert_eq!(visible(r#"café "日本" \ <b>"#), r#"café "日本" \ <b>"#);
    }

    #[test]
    fn operation_names_become_words_and_keep_their_acronyms() {
        assert_eq!(super::words("DeleteDBInstance"), "delete DB instance");
        assert_eq!(super::words("ListObjectsV2"), "list objects V2");
    }
}
