//! XML without document types, entities or mixed content.

use std::borrow::Cow;

use quick_xml::escape::{escape, resolve_xml_entity};
use quick_xml::events::{BytesDecl, BytesRef, BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::node::{Field, Node, Side, ValueLimit};
use crate::value::Exact;
use crate::wire::error::{WireError, refuse};

pub const TEXT: &str = "#text";

/// The name and content of the root element.
pub fn read(body: &[u8], side: Side) -> Result<(Cow<'_, str>, Node<'_>), WireError> {
    let Ok(text) = str::from_utf8(body) else { refuse!("unreadable XML: it is not UTF-8") };
    if !starts_with_markup(body) {
        refuse!("unreadable XML: it must have exactly one root element");
    }
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut parser = Parser { reader, side, limit: ValueLimit::new(side), namespace: None };
    match parser.content(Exact::new(), 0)? {
        Node::Fields(mut roots) if roots.len() == 1 => Ok(roots.remove(0)),
        _ => refuse!("unreadable XML: it must have exactly one root element"),
    }
}

pub fn write(name: &str, root: &Node) -> Vec<u8> {
    let mut out = String::new();
    write_element(&mut out, name, root);
    out.into_bytes()
}

pub fn starts_with_markup(body: &[u8]) -> bool {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start().starts_with(b"<")
}

pub fn is_namespace(field: &str) -> bool {
    field == "@xmlns" || field.starts_with("@xmlns:")
}

struct Parser<'a> {
    reader: Reader<&'a [u8]>,
    side: Side,
    limit: ValueLimit,
    /// The root element's.
    namespace: Option<String>,
}

impl<'a> Parser<'a> {
    /// Reads up to the end of the element whose attributes are in `fields`, or at depth 0, of the document.
    fn content(&mut self, mut fields: Exact<Field<'a>>, depth: usize) -> Result<Node<'a>, WireError> {
        self.limit.spend(depth)?;
        let attributes = fields.len();
        let mut text = Cow::Borrowed("");
        loop {
            match self.reader.read_event().map_err(|_| self.unreadable())? {
                Event::Start(start) => {
                    let attributes = self.attributes(&start, depth)?;
                    fields.push((start.name().into_inner().to_owned().into(), self.content(attributes, depth + 1)?));
                }
                Event::Text(part) => text += part.xml10_content(),
                Event::GeneralRef(reference) => text += resolve(&reference).ok_or_else(|| self.unreadable())?,
                Event::End(_) => break,
                Event::Eof if depth == 0 => break,
                Event::Decl(declaration) if depth == 0 && is_plain(&declaration) => {}
                Event::CData(part) if self.side == Side::Answer => text += part.xml10_content(),
                Event::Comment(_) | Event::PI(_) if self.side == Side::Answer => {}
                Event::Eof | Event::Empty(_) => return Err(self.unreadable()),
                // Parsers differ on whether these split an element's text, and on what a declaration changes.
                Event::CData(_) | Event::Comment(_) | Event::PI(_) | Event::DocType(_) | Event::Decl(_) => {
                    refuse!("XML must be version 1.0 in UTF-8, without a DOCTYPE, comment, CDATA or instruction")
                }
            }
        }
        if fields.len() == 0 {
            return Ok(Node::Text(text));
        } else if fields.len() == attributes {
            fields.push((TEXT.into(), Node::Text(text)));
        } else if (self.side == Side::Request || depth == 0) && !text.trim_ascii().is_empty() {
            refuse!("unreadable XML: an element holds both text and elements");
        }
        Ok(Node::Fields(fields.finish()))
    }

    fn attributes(&mut self, start: &BytesStart, depth: usize) -> Result<Exact<Field<'a>>, WireError> {
        let mut fields = Exact::new();
        // Binding refuses a repeat, in linear time.
        for attribute in start.attributes().with_checks(false) {
            self.limit.spend(depth)?;
            let attribute = attribute.map_err(|_| self.unreadable())?;
            let name = attribute.key.into_inner();
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(|_| self.unreadable())?;
            if name == "xmlns" && self.side == Side::Request {
                // A parser that heeds namespaces would skip an element that has moved to another.
                if depth == 0 && self.namespace.is_none() {
                    self.namespace = Some(value.to_string());
                } else if self.namespace.as_deref() != Some(&value) {
                    refuse!("an XML element is not in the root element's namespace");
                }
            }
            fields.push((format!("@{name}").into(), Node::text(value.into_owned())));
        }
        Ok(fields)
    }

    /// The library's own message may quote a value.
    fn unreadable(&self) -> WireError {
        WireError::new(format_args!("unreadable XML near byte {}", self.reader.buffer_position()))
    }
}

fn resolve(reference: &BytesRef) -> Option<Cow<'static, str>> {
    match reference.resolve_char_ref().ok()? {
        Some(character) => Some(character.to_string().into()),
        None => resolve_xml_entity(reference).map(Cow::Borrowed),
    }
}

fn is_plain(declaration: &BytesDecl) -> bool {
    declaration.version().is_ok_and(|version| version == "1.0")
        && declaration.encoding().is_none_or(|name| name.is_ok_and(|name| name.eq_ignore_ascii_case("utf-8")))
}

fn write_element(out: &mut String, name: &str, node: &Node) {
    match node {
        Node::Text(text) if name == TEXT => out.push_str(&escape(text.as_ref())),
        Node::Text(text) => out.extend(["<", name, ">", &escape(text.as_ref()), "</", name, ">"]),
        Node::List(items) => items.iter().for_each(|item| write_element(out, name, item)),
        Node::Fields(fields) => {
            out.extend(["<", name]);
            for (key, value) in fields {
                if let (Some(key), Some(value)) = (key.strip_prefix('@'), value.as_text()) {
                    out.extend([" ", key, "=\"", &escape(value), "\""]);
                }
            }
            out.push('>');
            let children = fields.iter().filter(|(key, _)| !key.starts_with('@'));
            children.for_each(|(key, child)| write_element(out, key, child));
            out.extend(["</", name, ">"]);
        }
        _ => {}
    }
}
