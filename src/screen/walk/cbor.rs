//! CBOR. A value's place is its whole item.

use minicbor::data::Token;

use super::Place;
use crate::screen::pairs::Pairs;

struct Container {
    is_map: bool,
    /// `None` if a break ends it.
    values_left: Option<u64>,
}

pub fn walk<'a>(body: &'a [u8], pairs: &mut Pairs<'a, Place>) -> Option<()> {
    let (mut decoder, mut open, mut key) = (minicbor::Decoder::new(body), Vec::<Container>::new(), None);
    loop {
        while open.pop_if(|container| container.values_left == Some(0)).is_some() {
            pairs.close();
        }
        let start = decoder.position();
        let token = decoder.decode().ok()?;
        let (is_map, values_left) = match token {
            Token::Tag(_) => continue,
            Token::Break => {
                open.last_mut()?.values_left = Some(0);
                continue;
            }
            Token::String(text) if key.is_none() && open.last().is_some_and(|container| container.is_map) => {
                key = Some(text.as_bytes());
                continue;
            }
            Token::Map(entries) => (Some(true), Some(entries)),
            Token::Array(items) => (Some(false), Some(items)),
            Token::BeginMap => (Some(true), None),
            Token::BeginArray | Token::BeginString | Token::BeginBytes => (Some(false), None),
            _ => (None, None),
        };
        if let Some(left) = open.last_mut().and_then(|container| container.values_left.as_mut()) {
            *left -= 1;
        }
        match (is_map, token, key.take()) {
            (Some(is_map), _, key) => {
                pairs.open(key);
                open.push(Container { is_map, values_left });
            }
            (None, Token::String(text), key) => {
                pairs.value(key, text.as_bytes(), Place { span: start..decoder.position(), is_bare: false });
            }
            _ => {}
        }
    }
}
