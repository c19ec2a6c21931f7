//! Recent answers to changes, kept in memory for an SDK whose first attempt lost its connection.

use std::collections::VecDeque;

use bytes::Bytes;
use http::Response;
use minicbor::bytes::ByteSlice;
use parking_lot::Mutex;

use crate::action::ActionId;

#[derive(Default)]
pub struct Replies(Mutex<Kept>);

/// Few are ever asked for, so keeping one is made cheap: it is one allocation, and has no index.
#[derive(Default)]
struct Kept {
    answers: VecDeque<(ActionId, Box<[u8]>)>,
    bytes: usize,
}

/// Status, headers and body, as CBOR.
type Packed<'a> = (u16, Vec<(&'a str, &'a ByteSlice)>, &'a ByteSlice);

const MAX_BYTES: usize = 16 << 20;
const MAX_ANSWERS: usize = 16_384;

impl Replies {
    pub fn keep(&self, action: ActionId, answer: &Response<Bytes>) {
        let headers = answer.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes().into()));
        let answer: Packed<'_> = (answer.status().as_u16(), headers.collect(), answer.body().as_ref().into());
        let mut packed = Vec::with_capacity(minicbor::len(&answer));
        if minicbor::encode(answer, &mut packed).is_err() {
            return;
        }
        let mut kept = self.0.lock();
        kept.bytes += packed.len();
        kept.answers.push_back((action, packed.into()));
        while kept.bytes > MAX_BYTES || kept.answers.len() >= MAX_ANSWERS {
            kept.bytes -= kept.answers.pop_front().map_or(kept.bytes, |(_, oldest)| oldest.len());
        }
    }

    pub fn get(&self, action: ActionId) -> Option<Response<Bytes>> {
        let kept = self.0.lock();
        let (_, packed) = kept.answers.iter().rfind(|(id, _)| *id == action)?;
        let (status, headers, body): Packed<'_> = minicbor::decode(packed).ok()?;
        let head = headers.into_iter().fold(Response::builder(), |head, (name, value)| head.header(name, &**value));
        head.status(status).body(Bytes::copy_from_slice(body)).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::action::Ids;

    #[test]
    fn an_answer_comes_back_whole_until_newer_ones_take_its_room() {
        let (replies, ids) = (Replies::default(), Ids::new().unwrap());
        let head = || Response::builder().status(409).header("x-one", "a").header("x-one", &b"\xff"[..]);
        let answer = head().body(Bytes::from(vec![7; MAX_BYTES / 3])).unwrap();
        let actions = [(); 3].map(|()| ids.next(jiff::Timestamp::UNIX_EPOCH));
        actions.iter().for_each(|action| replies.keep(*action, &answer));
        let kept = replies.get(actions[1]).unwrap();
        assert!((kept.status(), kept.headers(), kept.body()) == (answer.status(), answer.headers(), answer.body()));
        assert!(replies.get(actions[0]).is_none());
    }
}
