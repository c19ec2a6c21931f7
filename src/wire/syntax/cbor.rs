//! The part of CBOR that Smithy's RPC v2 protocol uses.

use std::borrow::Cow;
use std::convert::Infallible;

use minicbor::data::{IanaTag, Type};
use minicbor::{Decoder, Encoder, decode, encode};

use super::node::{Node, Side, ValueLimit};
use crate::value::{Exact, Number};
use crate::wire::error::{WireError, refuse};

pub fn read(body: &[u8], side: Side) -> Result<Node<'_>, WireError> {
    let mut reader = Reader { decoder: Decoder::new(body), limit: ValueLimit::new(side) };
    let node = reader.node(0)?;
    if reader.decoder.position() != body.len() {
        refuse!("unreadable CBOR: data follows the value");
    }
    Ok(node)
}

pub fn write(node: &Node) -> Result<Vec<u8>, WireError> {
    let mut encoder = Encoder::new(Vec::new());
    write_node(&mut encoder, node).map_err(WireError::new)?;
    Ok(encoder.into_writer())
}

/// At least as many values and keys as [`read`] would find. It follows no nesting, and so needs no memory.
pub fn count_items(mut body: &[u8]) -> usize {
    let mut items = 0;
    while let Some((first, rest)) = body.split_first() {
        let (kind, short) = (first >> 5, first & 31);
        let width = if (24..28).contains(&short) { 1 << (short - 24) } else { 0 };
        let Some((long, rest)) = rest.split_at_checked(width) else { break };
        let length = match (kind, short) {
            (2 | 3, ..24) => usize::from(short),
            (2 | 3, _) => long.iter().fold(0, |length, byte| length << 8 | usize::from(*byte)),
            _ => 0,
        };
        (body, items) = (rest.get(length..).unwrap_or_default(), items + 1);
    }
    items
}

struct Reader<'a> {
    decoder: Decoder<'a>,
    limit: ValueLimit,
}

impl<'a> Reader<'a> {
    fn node(&mut self, depth: usize) -> Result<Node<'a>, WireError> {
        self.limit.spend(depth)?;
        let decoder = &mut self.decoder;
        Ok(match decoder.datatype()? {
            Type::Null | Type::Undefined => decoder.skip().map(|()| Node::Null)?,
            Type::Bool => Node::Bool(decoder.bool()?),
            Type::U8 | Type::U16 | Type::U32 | Type::U64 => Node::Number(decoder.u64()?.into()),
            Type::I8 | Type::I16 | Type::I32 | Type::I64 => Node::Number(decoder.i64()?.into()),
            Type::F16 | Type::F32 | Type::F64 => {
                let float = decoder.f64()?;
                Number::from_f64(float).map_or(Node::NotFinite(float), Node::Number)
            }
            Type::Bytes => Node::Bytes(decoder.bytes()?.into()),
            Type::BytesIndef => Node::Bytes(Cow::Owned(decoder.bytes_iter()?.try_fold(Vec::new(), join)?)),
            Type::String => Node::text(decoder.str()?),
            Type::StringIndef => Node::text(decoder.str_iter()?.collect::<Result<String, _>>()?),
            Type::Array | Type::ArrayIndef => {
                let length = decoder.array()?;
                Node::List(self.repeat(length, |reader| reader.node(depth + 1))?)
            }
            Type::Map | Type::MapIndef => {
                let length = decoder.map()?;
                Node::Fields(self.repeat(length, |reader| match reader.node(depth + 1)? {
                    Node::Text(key) => Ok((key, reader.node(depth + 1)?)),
                    _ => refuse!("unreadable CBOR: a key is not a string"),
                })?)
            }
            Type::Tag => match (decoder.tag()? == IanaTag::Timestamp.tag(), self.node(depth + 1)?) {
                (true, Node::Number(seconds)) => Node::Time(seconds),
                _ => refuse!("unreadable CBOR: a tagged value is not a timestamp"),
            },
            Type::Int | Type::Simple | Type::Break | Type::Unknown(_) => {
                refuse!("unreadable CBOR: a value is of no type that AWS uses")
            }
        })
    }

    /// Reads `length` items, or without a length, items up to a break. A declared length reserves no memory.
    fn repeat<T>(
        &mut self,
        length: Option<u64>,
        item: impl Fn(&mut Self) -> Result<T, WireError>,
    ) -> Result<Vec<T>, WireError> {
        let mut items = Exact::new();
        while length != Some(items.len() as u64) {
            if length.is_none() && self.decoder.datatype()? == Type::Break {
                self.decoder.set_position(self.decoder.position() + 1);
                break;
            }
            items.push(item(self)?);
        }
        Ok(items.finish())
    }
}

fn join(mut all: Vec<u8>, part: Result<&[u8], decode::Error>) -> Result<Vec<u8>, decode::Error> {
    all.extend(part?);
    Ok(all)
}

impl From<decode::Error> for WireError {
    /// The library's own message may quote a value.
    fn from(error: decode::Error) -> Self {
        match error.position() {
            Some(at) => Self::new(format_args!("unreadable CBOR at byte {at}")),
            None => Self::new("unreadable CBOR: it ends early"),
        }
    }
}

type Written = Result<(), encode::Error<Infallible>>;

fn write_node(out: &mut Encoder<Vec<u8>>, node: &Node) -> Written {
    match node {
        Node::Null => out.null()?.ok(),
        Node::Bool(value) => out.bool(*value)?.ok(),
        Node::Number(number) => write_number(out, number),
        Node::NotFinite(float) => out.f64(*float)?.ok(),
        Node::Text(text) => out.str(text)?.ok(),
        Node::Bytes(bytes) => out.bytes(bytes)?.ok(),
        Node::Time(seconds) => write_number(out.tag(IanaTag::Timestamp)?, seconds),
        Node::List(items) => {
            out.array(items.len() as u64)?;
            items.iter().try_for_each(|item| write_node(out, item))
        }
        Node::Fields(fields) => {
            out.map(fields.len() as u64)?;
            fields.iter().try_for_each(|(key, value)| write_node(out.str(key)?, value))
        }
    }
}

fn write_number(out: &mut Encoder<Vec<u8>>, number: &Number) -> Written {
    match (number.as_u64(), number.as_i64()) {
        (Some(whole), _) => out.u64(whole)?.ok(),
        (_, Some(whole)) => out.i64(whole)?.ok(),
        _ => out.f64(number.as_f64().unwrap_or(f64::NAN))?.ok(),
    }
}
