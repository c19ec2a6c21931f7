//! XML: an element is a structure, or a value if it holds only text.

use memchr::memchr;

use super::Place;
use crate::screen::names::Names;
use crate::screen::pairs::Pairs;

pub fn walk<'a>(text: &'a [u8], names: &Names, pairs: &mut Pairs<'a, Place>) -> Option<()> {
    let key = |name: &'a [u8]| Some(name).filter(|name| !(matches!(name.len(), 4..=6) && names.item.matches(name)));
    // The element that has just started, until the next tag shows which kind it is.
    let (mut at, mut started) = (0, None);
    loop {
        let tag_start = at + memchr(b'<', text.get(at..)?)?;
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
                started = tag.split(u8::is_ascii_whitespace).next().filter(|_| !tag.ends_with(b"/")).map(key);
            }
        }
        at = tag_end + 1;
    }
}
