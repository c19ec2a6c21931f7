//! Recent answers to changes, kept in memory for an SDK whose first attempt lost its connection.

use bytes::Bytes;
use http::Response;
use lru::LruCache;
use parking_lot::Mutex;

use crate::action::ActionId;

pub struct Replies(Mutex<Kept>);

struct Kept {
    answers: LruCache<ActionId, Response<Bytes>>,
    bytes: usize,
}

const MAX_BYTES: usize = 16 << 20;

impl Default for Replies {
    fn default() -> Self {
        Self(Mutex::new(Kept { answers: LruCache::unbounded(), bytes: 0 }))
    }
}

impl Replies {
    pub fn keep(&self, action: ActionId, answer: &Response<Bytes>) {
        // A slice of the connection's read buffer would keep all of that buffer alive.
        let mut copy = Response::new(Bytes::copy_from_slice(answer.body()));
        *copy.status_mut() = answer.status();
        let headers = answer.headers().iter();
        copy.headers_mut()
            .extend(headers.filter_map(|(name, value)| Some((name.clone(), value.as_bytes().try_into().ok()?))));

        let mut kept = self.0.lock();
        kept.bytes += size(&copy);
        kept.bytes -= kept.answers.put(action, copy).as_ref().map_or(0, size);
        while kept.bytes > MAX_BYTES {
            kept.bytes -= kept.answers.pop_lru().map_or(kept.bytes, |(_, oldest)| size(&oldest));
        }
    }

    pub fn get(&self, action: ActionId) -> Option<Response<Bytes>> {
        self.0.lock().answers.peek(&action).cloned()
    }
}

fn size(answer: &Response<Bytes>) -> usize {
    answer.body().len() + answer.headers().values().map(|value| value.len() + 200).sum::<usize>() + 500
}
