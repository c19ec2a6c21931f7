//! Passes an answer through both screens.

use bytes::Bytes;
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, Response};
use memchr::memmem;

use super::body::{self, Syntax};
use super::error::ScreenError;
use super::hiding::Markers;
use super::members::{self, Extent};
use super::patterns::Patterns;
use super::written::{Viewer, Written};
use super::{digests, headers};
use crate::catalog::{Class, Classes, Protocol};
use crate::vault::{Hasher, Vault};
use crate::wire::{self, Call, Params};

pub struct Screen {
    pub(super) key: Hasher,
    pub(super) patterns: Patterns,
    pub(super) written: Written,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Screened {
    /// It has no marker, or only for what differs in every answer.
    Intact,
    /// A client that compares it with what it wrote would see a difference.
    Altered,
}

/// Whether a secret is the very thing that a call of these classes was authorized to fetch.
pub fn delivers_secrets(classes: Classes) -> bool {
    classes.contains(Class::ReadSecret) || classes.contains(Class::Credentials)
}

impl Screen {
    pub fn new(vault: &Vault) -> Result<Self, ScreenError> {
        Ok(Self {
            key: vault.hasher("marker"),
            patterns: Patterns::load()?,
            written: Written::new(vault.hasher("written")),
        })
    }

    /// Replaces the secrets in a buffered answer, or an error, by markers. An answer with none keeps its bytes.
    pub fn answer(
        &self,
        viewer: Viewer,
        call: &Call,
        protocol: Protocol,
        response: &mut Response<Bytes>,
    ) -> Result<Screened, ScreenError> {
        let syntax = Syntax::of(call.op, protocol, response.status());
        if response.headers().get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity")
            && !response.body().is_empty()
            && syntax != Syntax::Plain
        {
            return Err(ScreenError("it is compressed".to_owned()));
        }
        let (op, markers, is_success) = (call.op, self.markers(viewer, call), response.status().is_success());
        let has = |text: &String| memmem::find(response.body(), text.as_bytes()).is_some();
        if is_success && op.model.screened.iter().any(has) {
            let screen = |results: &mut _| members::screen(op, results, &self.patterns, &markers, Extent::Secrets);
            amend(call, protocol, response, screen)?;
        }
        headers::screen(op, response.headers_mut(), &self.patterns, &markers);
        if let Some(screened) = body::screen(op, syntax, response.body(), &self.patterns, &markers)? {
            wire::fit_answer_headers(response.headers_mut(), &screened);
            *response.body_mut() = screened.into();
            if is_success && digests::lists(op).next().is_some() {
                amend(call, protocol, response, |results| {
                    digests::redo(op, results);
                    true
                })?;
            }
        }
        Ok(Screened::by(&markers))
    }

    /// For an answer whose body is streamed.
    pub fn headers(&self, viewer: Viewer, call: &Call, headers: &mut HeaderMap) -> Screened {
        let markers = self.markers(viewer, call);
        headers::screen(call.op, headers, &self.patterns, &markers);
        Screened::by(&markers)
    }

    /// Whether a download that starts like this is a private key, a credentials file or a state.
    pub fn is_secret_file(&self, first_block: &[u8]) -> bool {
        let text = first_block.strip_prefix("\u{feff}".as_bytes()).unwrap_or(first_block);
        self.patterns.files.values().any(|kind| kind.matches(text))
    }

    fn markers<'a>(&'a self, viewer: Viewer<'a>, call: &'a Call) -> Markers<'a> {
        Markers::new(&self.key, viewer, call, Some((&self.written, &self.patterns.names)))
    }
}

impl Screened {
    fn by(markers: &Markers) -> Self {
        if markers.hidden() == 0 { Self::Intact } else { Self::Altered }
    }
}

/// Decodes an answer, and rewrites it if `change` says that it changed the results.
fn amend(
    call: &Call,
    protocol: Protocol,
    response: &mut Response<Bytes>,
    change: impl FnOnce(&mut Params) -> bool,
) -> Result<(), ScreenError> {
    let body = response.body().clone();
    let mut results = wire::decode_answer(call.op, protocol, response.status(), response.headers(), &body)
        .map_err(|error| ScreenError(error.code))?;
    if change(&mut results) {
        *response.body_mut() = wire::amend_answer(call.op, protocol, response.headers_mut(), &body, &results)
            .map_err(|error| ScreenError(error.to_string()))?;
    }
    Ok(())
}
