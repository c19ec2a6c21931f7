//! Passes an answer through both screens.

use std::borrow::Cow;

use bytes::Bytes;
use http::Response;
use http::header::CONTENT_ENCODING;
use memchr::memmem;

use super::body::{self, Syntax};
use super::error::ScreenError;
use super::marker::Markers;
use super::members;
use super::patterns::Patterns;
use crate::catalog::{Class, Classes, Protocol};
use crate::vault::{Hasher, Vault};
use crate::wire::{self, Call};

pub struct Screen {
    pub(super) key: Hasher,
    pub(super) patterns: Patterns,
}

/// Whether a secret is the very thing that a call of these classes was authorized to fetch.
pub fn delivers_secrets(classes: Classes) -> bool {
    classes.contains(Class::ReadSecret) || classes.contains(Class::Credentials)
}

impl Screen {
    pub fn new(vault: &Vault) -> Result<Self, ScreenError> {
        Ok(Self { key: vault.hasher("marker"), patterns: Patterns::load()? })
    }

    /// Replaces the secrets in a buffered answer, or an error, by markers. An answer with none keeps its bytes.
    pub fn answer(
        &self,
        account: &str,
        call: &Call,
        protocol: Protocol,
        response: &mut Response<Bytes>,
    ) -> Result<(), ScreenError> {
        let syntax = || Syntax::of(call.op, protocol, response.status());
        if response.headers().get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity")
            && !response.body().is_empty()
            && syntax() != Syntax::Plain
        {
            return Err(ScreenError("it is compressed".to_owned()));
        }
        let markers = Markers::new(&self.key, account, call);
        let has = |text: &String| memmem::find(response.body(), text.as_bytes()).is_some();
        if response.status().is_success() && call.op.model.screened.iter().any(has) {
            self.screen_members(&markers, call, protocol, response)?;
        }
        let syntax = || Syntax::of(call.op, protocol, response.status());
        if let Some(screened) = body::screen(syntax, response.body(), &self.patterns, &markers)? {
            wire::fit_answer_headers(response.headers_mut(), &screened);
            *response.body_mut() = screened.into();
        }
        Ok(())
    }

    /// Replaces what the patterns find in `text`.
    pub fn mask_text<'a>(&self, text: &'a str, mask: impl FnMut(&[u8]) -> String) -> Cow<'a, str> {
        let masked = self.patterns.replace(text.as_bytes(), mask);
        masked.map_or(Cow::Borrowed(text), |masked| String::from_utf8_lossy(&masked).into_owned().into())
    }

    fn screen_members(
        &self,
        markers: &Markers,
        call: &Call,
        protocol: Protocol,
        response: &mut Response<Bytes>,
    ) -> Result<(), ScreenError> {
        let body = response.body().clone();
        let mut results = wire::decode_answer(call.op, protocol, response.status(), response.headers(), &body)
            .map_err(|error| ScreenError(error.code))?;
        if members::screen(call.op, &mut results, &self.patterns, markers) {
            *response.body_mut() = wire::amend_answer(call.op, protocol, response.headers_mut(), &body, &results)
                .map_err(|error| ScreenError(error.to_string()))?;
        }
        Ok(())
    }
}
