//! How much memory a body will take to decode, told before it is decoded. `tests/memory.rs` checks the figures.
//!
//! A body's first byte gives its syntax, since each reader refuses at once a body that starts as another's does.

use memchr::{memchr, memchr_iter, memmem};

use super::members::body;
use super::request::route::Route;
use super::syntax::node::MAX_VALUES;
use super::syntax::{cbor, xml};

/// What the smallest call takes.
const BASE: usize = 4 << 10;
/// An item of a list: its node, and then either its value or the room that the list takes while it grows.
const ITEM: usize = 96;
/// What a name adds to that.
const NAME: usize = 112;
/// A form's pair, which is also listed and sorted before it is nested.
const PAIR: usize = 320;
/// Copies of text that has to be unescaped, in buffers that grow by doubling.
const ESCAPED: usize = 4;
/// Copies of other text: the value, and what it is the base64 of.
const PLAIN: usize = 2;

/// An upper estimate of the bytes that decoding a request's or an answer's body takes at the peak, beside the body.
pub fn memory_to_decode(body: &[u8]) -> usize {
    let (values, copies) = measure(body);
    BASE + values + copies * body.len()
}

/// As [`memory_to_decode`], but it sees through gzip, and knows that a request past the limits is not read further.
pub fn memory_to_decode_request(route: &Route, body: &[u8]) -> usize {
    let limited = |body: &[u8]| {
        let (values, copies) = measure(body);
        // Where services share a route, the body is read as each one's operation.
        route.ops.len().max(1) * (BASE + values.min(MAX_VALUES * (PAIR + ITEM + NAME)) + copies * body.len())
    };
    let inflated = body.starts_with(&[0x1f, 0x8b]).then(|| body::inflate(body, route.body_limit()));
    // Only the headers say whether it will be inflated. One that fails to has filled the buffer for nothing.
    limited(body).max(match inflated {
        Some(Ok(plain)) => limited(&plain) + PLAIN * plain.len(),
        Some(Err(_)) => PLAIN * route.body_limit(),
        None => 0,
    })
}

/// The bytes for a body's values, and the number of copies of its text. A sign inside a string counts too.
fn measure(body: &[u8]) -> (usize, usize) {
    let count = |sign| memchr_iter(sign, body).count();
    let copies = |escape| if memchr(escape, body).is_some() { ESCAPED } else { PLAIN };
    match (body.first(), body.trim_ascii_start().first()) {
        (_, Some(b'{' | b'[' | b'"')) => (ITEM * (count(b',') + count(b'[')) + NAME * count(b':'), copies(b'\\')),
        _ if xml::starts_with_markup(body) => {
            let elements = count(b'<') - memmem::find_iter(body, "</").count();
            ((ITEM + NAME) * (elements + 2 * count(b'=')), ESCAPED)
        }
        (Some(0x80..), _) => (NAME * cbor::count_items(body), ESCAPED),
        _ => (PAIR * count(b'&') + (ITEM + NAME) * count(b'.'), ESCAPED),
    }
}
