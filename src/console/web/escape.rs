//! What every value in a template goes through.

use std::fmt::Write;

use askama::filters::Escaper;

/// The escaper for every value in a template: neither markup nor control characters get through.
#[derive(Clone, Copy)]
pub struct Visible;

impl Escaper for Visible {
    fn write_escaped_str<W: Write>(&self, page: W, text: &str) -> std::fmt::Result {
        askama::filters::Html.write_escaped_str(page, &crate::text::visible(text))
    }
}
