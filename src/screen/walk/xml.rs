//! XML: an element is a structure, or a value if it holds only text. Its attributes are a structure of their own.

use std::ops::Range;

use memchr::{memchr, memchr2, memmem};

use super::Place;
use crate::screen::names::Names;
use crate::screen::pairs::Pairs;

const CDATA: &[u8] = b"<![CDATA[";

pub fn walk<'a>(text: &'a [u8], names: &Names, pairs: &mut Pairs<'a, Place>) -> Option<()> {
    let key = |name: &'a [u8]| Some(name).filter(|name| !(matches!(name.len(), 4..=6) && names.item.matches(name)));
    // The element that has just started, until the next tag shows which kind it is.
    let (mut at, mut started) = (0, None);
    loop {
        let tag_start = at + memchr(b'<', text.get(at..)?)?;
        if text.get(tag_start..)?.starts_with(CDATA) {
            let start = tag_start + CDATA.len();
            let span = start..start + memmem::find(text.get(start..)?, b"]]>")?;
            at = span.end + "]]>".len();
            if let Some(key) = started {
                pairs.value(key, text.get(span.clone())?, Place { span, is_bare: false });
            }
            continue;
        }
        let tag_end = tag_start + memchr(b'>', text.get(tag_start..)?)?;
        match text.get(tag_start + 1..tag_end)? {
            [b'?' | b'!', ..] => {}
            [b'/', ..] => match started.take() {
                Some(key) => pairs.value(key, text.get(at..tag_start)?, Place { span: at..tag_start, is_bare: false }),
                None => pairs.close(),
            },
            tag => {
                if let Some(key) = started.take() {
                    pairs.open(key);
                }
                if tag.contains(&b'=') {
                    pairs.open(None);
                    attributes(text, tag_start..tag_end, pairs);
                    pairs.close();
                }
                started = tag.split(u8::is_ascii_whitespace).next().filter(|_| !tag.ends_with(b"/")).map(key);
            }
        }
        at = tag_end + 1;
    }
}

fn attributes<'a>(text: &'a [u8], mut tag: Range<usize>, pairs: &mut Pairs<'a, Place>) -> Option<()> {
    loop {
        let rest = text.get(tag.clone())?;
        let quote = memchr2(b'"', b'\'', rest)?;
        let name = rest.get(..quote)?.trim_ascii_end().strip_suffix(b"=")?.trim_ascii_end();
        let start = tag.start + quote + 1;
        let span = start..start + memchr(*rest.get(quote)?, rest.get(quote + 1..)?)?;
        tag.start = span.end + 1;
        pairs.value(
            name.rsplit(u8::is_ascii_whitespace).next(),
            text.get(span.clone())?,
            Place { span, is_bare: false },
        );
    }
}
