//! An answer's results: reading them, and rewriting some of them in place.

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, StatusCode};

use super::aws_error;
use crate::catalog::{Location, Member, Op, Protocol};
use crate::value::Value;
use crate::wire::call::{AwsError, Params};
use crate::wire::error::{WireError, refuse};
use crate::wire::members::bind::Binder;
use crate::wire::members::body::{self, Tree};
use crate::wire::members::names::{self, streams_answer};
use crate::wire::members::path::MemberPath;
use crate::wire::members::storable::check_storable;
use crate::wire::request::headers;
use crate::wire::syntax::node::{Node, Side};
use crate::wire::syntax::xml;

/// The results that the catalog knows. An answer that cannot be read is the error `UnreadableAnswer`, or
/// [`AwsError::MISTYPED`].
pub fn decode_answer(
    op: Op,
    protocol: Protocol,
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<Params, AwsError> {
    if !status.is_success() {
        return Err(aws_error::error(protocol, status, headers, body));
    }
    let unreadable = |error: WireError| AwsError {
        status: status.as_u16(),
        code: "UnreadableAnswer".to_owned(),
        message: error.to_string(),
    };
    let mistyped = |error| AwsError { code: AwsError::MISTYPED.to_owned(), ..unreadable(error) };
    let mut answer = SuccessBody::read(op, protocol, body).map_err(unreadable)?;
    if answer.is_error() {
        return Err(aws_error::error(protocol, status, headers, body));
    }
    let mut results = answer.results(headers, None).map_err(mistyped)?;
    check_storable(&results).map_err(unreadable)?;
    results.extend(status_member(op, protocol).map(|member| (member.name.clone(), status.as_u16().into())));
    Ok(results)
}

/// Rewrites a successful answer to say `changed`, which is its [results](decode_answer) with values replaced or
/// members removed. Whatever the catalog does not know stays as it was.
pub fn amend_answer(
    op: Op,
    protocol: Protocol,
    headers: &mut HeaderMap,
    body: &[u8],
    changed: &Params,
) -> Result<Bytes, WireError> {
    let is_status = |key: &str| status_member(op, protocol).is_some_and(|member| member.name == key);
    let wanted: Value = changed.iter().filter(|(key, _)| !is_status(key)).map(|(key, it)| (key, it.clone())).collect();
    let mut answer = SuccessBody::read(op, protocol, body)?;
    let before = answer.results(headers, Some(&wanted))?;
    for member in op.output().iter().filter(|it| matches!(it.location, Location::Header | Location::Headers)) {
        if names::is_rest(protocol) && before.get(&member.name) != changed.get(&member.name) {
            headers::write_member(op, member, changed.get(&member.name), headers)?;
        }
    }
    let rewritten = match (&answer.tree, answer.bare_payload()) {
        (Some(tree), _) => tree.write(protocol)?,
        (None, Some(member)) => body::write_bare(op.service, member, changed.get(&member.name))?,
        (None, None) => body.to_vec(),
    };
    // A change that silently failed could leave a secret in the answer.
    if Some(&SuccessBody::read(op, protocol, &rewritten)?.results(headers, None)?) != wanted.as_object() {
        refuse!("the answer to {} cannot be rewritten in that way", op.id());
    }
    fit_answer_headers(headers, &rewritten);
    Ok(rewritten.into())
}

/// Makes the length and checksum in an answer's headers right for its new body.
pub fn fit_answer_headers(headers: &mut HeaderMap, body: &[u8]) {
    if let Some(length) = headers.get_mut(CONTENT_LENGTH) {
        *length = body.len().into();
    }
    if let Some(checksum) = headers.get_mut("x-amz-crc32") {
        let mut crc = flate2::Crc::new();
        crc.update(body);
        *checksum = crc.sum().into();
    }
}

/// The body of an answer whose status says that it succeeded.
pub struct SuccessBody<'a> {
    op: Op,
    protocol: Protocol,
    body: &'a [u8],
    /// None where the body is blank, bare or streamed.
    tree: Option<Tree<'a>>,
}

impl<'a> SuccessBody<'a> {
    pub fn read(op: Op, protocol: Protocol, body: &'a [u8]) -> Result<Self, WireError> {
        let mut answer = Self { op, protocol, body, tree: None };
        if !body.trim_ascii().is_empty() && !streams_answer(op) && answer.bare_payload().is_none() {
            answer.tree = Some(Tree::read(protocol, body, Side::Answer)?);
        }
        // These protocols answer in an envelope even when there are no results, so anything else is not from AWS.
        if names::is_form(protocol) && !answer.tree.as_ref().is_some_and(|tree| tree.name.ends_with("Response")) {
            refuse!("it has no response element");
        }
        Ok(answer)
    }

    /// S3 can report a failure under a 200.
    pub fn is_error(&self) -> bool {
        self.tree.as_ref().is_some_and(|tree| tree.name == "ErrorResponse" || tree.name == "Error")
    }

    /// Also leaves the tree saying what is `wanted`.
    pub fn results(&mut self, headers: &HeaderMap, wanted: Option<&'a Value>) -> Result<Params, WireError> {
        let mut results = self.body_results(&MemberPath::wanting(wanted))?;
        if names::is_rest(self.protocol) {
            headers::read_answer(self.op, headers, &mut results);
        }
        Ok(results)
    }

    fn body_results(&mut self, top: &MemberPath<'_, 'a>) -> Result<Params, WireError> {
        let Self { op, protocol, body, .. } = *self;
        let only = |member: &Member, value: Value| {
            Some((member.name.clone(), value)).filter(|(_, value)| !value.is_null()).into_iter().collect()
        };
        if let Some(member) = self.bare_payload().filter(|_| !body.is_empty()) {
            return Ok(only(member, body::read_bare(op.service, member, body)?));
        }
        let Some(Tree { name, root }) = &mut self.tree else { return Ok(Params::new()) };
        let syntax = if names::is_form(protocol) { Protocol::RestXml } else { protocol };
        let mut binder = Binder::new(op.service, syntax, Side::Answer);
        // S3 answers GetBucketLocation with the one member as the root element.
        let is_text = root.as_text().or_else(|| root.field(xml::TEXT)?.as_text()).is_some();
        let unwrapped = op.output().iter().find(|member| is_text && !name.is_empty() && names::wire(member) == name);
        if let Some(member) = names::payload(protocol, op.output()).or(unwrapped) {
            return Ok(only(member, binder.value(root, member, &top.key(&member.name))?));
        }
        match if protocol == Protocol::Query { unwrap_result(op, root) } else { Some(root) } {
            Some(node) => binder.structure(node, op.output(), top),
            None => Ok(Params::new()),
        }
    }

    fn bare_payload(&self) -> Option<&'static Member> {
        let payload = names::payload(self.protocol, self.op.output());
        payload.filter(|member| !member.streaming && body::is_bare(self.op.service, member))
    }
}

fn unwrap_result<'n, 'a>(op: Op, root: &'n mut Node<'a>) -> Option<&'n mut Node<'a>> {
    let wrapper = op.model.result_wrapper.clone().unwrap_or_else(|| format!("{}Result", op.model.name));
    let Node::Fields(fields) = root else { return None };
    fields.iter_mut().find(|(name, _)| *name == wrapper).map(|(_, node)| node)
}

fn status_member(op: Op, protocol: Protocol) -> Option<&'static Member> {
    op.output().iter().find(|member| member.location == Location::StatusCode && names::is_rest(protocol))
}
