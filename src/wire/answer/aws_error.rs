//! Reading the error in an answer.

use http::{HeaderMap, StatusCode};

use crate::catalog::{Op, Protocol};
use crate::wire::call::AwsError;
use crate::wire::members::body::Tree;
use crate::wire::members::quirks::QUIRKS;
use crate::wire::syntax::node::{Node, Side};

impl AwsError {
    /// AWS did not accept the keys or the signature.
    pub fn is_about_credentials(&self) -> bool {
        QUIRKS.bad_credentials.has(&self.code)
    }

    /// Though it has the code of such an error, it is about a token that the call to `op` gave.
    pub fn is_about_a_parameter(&self, op: Op) -> bool {
        QUIRKS.bad_tokens.get(&self.code).is_some_and(|operations| operations.has(op.id()))
    }

    pub fn is_throttle(&self) -> bool {
        self.status == StatusCode::TOO_MANY_REQUESTS || QUIRKS.throttling.has(&self.code)
    }

    /// AWS failed, where it might not the next time. What it has not implemented will stay so.
    pub fn is_server_fault(&self) -> bool {
        self.status >= 500 && self.status != StatusCode::NOT_IMPLEMENTED || QUIRKS.server_faults.has(&self.code)
    }
}

/// The error in an answer. One that gives no code, as for a HEAD, is named after its status: `NotFound`.
pub fn error(protocol: Protocol, status: StatusCode, headers: &HeaderMap, body: &[u8]) -> AwsError {
    let root = Tree::read(protocol, body, Side::Answer).map(|tree| tree.root).unwrap_or_default();
    let error = root.field("Errors").unwrap_or(&root).field("Error").filter(|node| matches!(node, Node::Fields(_)));
    let text = |names: [&str; 3]| names.iter().find_map(|name| error.unwrap_or(&root).field(name)?.as_text());
    let header = headers.get("x-amzn-errortype").and_then(|value| value.to_str().ok());
    // `aws.example#FooError:http://internal.amazon.com/` is `FooError`.
    let code = header.or_else(|| text(["__type", "Code", "code"]));
    let code = code.and_then(|code| code.split(':').next()?.rsplit('#').next()).filter(|code| !code.is_empty());
    AwsError {
        status: status.as_u16(),
        code: code.map_or_else(|| status.canonical_reason().unwrap_or("Error").replace(' ', ""), str::to_owned),
        message: text(["message", "Message", "errorMessage"]).unwrap_or_default().to_owned(),
    }
}
