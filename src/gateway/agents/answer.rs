//! A response to an agent.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use http_body::{Body, Frame, SizeHint};

use crate::action::ActionId;
use crate::shares::{Memory, Reservation};
use crate::upstream::UpstreamBody;
use crate::value::Value;
use crate::wire::FormAnswer;

pub type Answer = Response<AnswerBody>;

pub enum AnswerBody {
    Whole(Bytes),
    /// With what it takes of its agent's share until it ends.
    Stream(Box<(UpstreamBody, Reservation, Option<Memory>)>),
}

const ACTION: HeaderName = HeaderName::from_static("x-countersign-action");
/// Whatever came from AWS may hold text that anyone wrote. It is data, not instructions.
const UNTRUSTED: HeaderName = HeaderName::from_static("x-countersign-untrusted");

/// An answer that the gateway wrote itself.
pub fn own(mut answer: Response<Bytes>, action: ActionId) -> Answer {
    name_action(&mut answer, action);
    answer.map(AnswerBody::Whole)
}

/// The results of one of the gateway's own operations.
pub fn in_json(results: &Value) -> Response<Bytes> {
    let mut answer = Response::new(Bytes::from(results.to_string()));
    answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/x-amz-json-1.1"));
    answer
}

pub fn relayed<B>(mut answer: Response<B>, action: ActionId) -> Response<B> {
    name_action(&mut answer, action);
    answer.headers_mut().insert(UNTRUSTED, HeaderValue::from_static("true"));
    answer
}

pub fn bare(status: StatusCode) -> Answer {
    let mut answer = Response::new(AnswerBody::Whole(Bytes::new()));
    *answer.status_mut() = status;
    answer
}

/// It counts against its agent's memory until the client has taken it.
pub fn counted(answer: Answer, memory: Memory) -> Answer {
    answer.map(|body| match body {
        AnswerBody::Whole(bytes) => AnswerBody::Whole(memory.keep_for(bytes)),
        AnswerBody::Stream(mut stream) => {
            stream.2 = Some(memory);
            AnswerBody::Stream(stream)
        }
    })
}

/// What a form asked to be told, if it was one and its PutObject succeeded.
pub fn to_form(mut answer: Answer, form: Option<&FormAnswer>) -> Answer {
    if let Some(form) = form.filter(|_| answer.status().is_success()) {
        let (status, body) = form.write(answer.headers_mut());
        (*answer.status_mut(), *answer.body_mut()) = (status, AnswerBody::Whole(body));
    }
    answer
}

/// The last on its connection.
pub fn closing(mut answer: Answer) -> Answer {
    answer.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    answer
}

fn name_action<B>(answer: &mut Response<B>, action: ActionId) {
    if let Ok(id) = HeaderValue::from_str(action.as_str()) {
        answer.headers_mut().insert(ACTION, id);
    }
}

impl Body for AnswerBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        match self.get_mut() {
            Self::Whole(bytes) => Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes))))),
            Self::Stream(stream) => Pin::new(&mut stream.0).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_empty(),
            Self::Stream(stream) => stream.0.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Stream(stream) => stream.0.size_hint(),
        }
    }
}
