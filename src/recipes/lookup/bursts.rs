//! Spares a long run of uploads one lookup each: a listing shows at once that many names are new.
//!
//! The listing may be out of date, so such an upload is sent on the condition that its name is still free.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::num::NonZeroUsize;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::clock::Clock;

/// This many uploads to a bucket make a burst, if none comes more than `MAX_PAUSE` after the last.
const UPLOADS: usize = 16;
const MAX_PAUSE: SignedDuration = SignedDuration::from_secs(2);
/// Counted from before the first lookup began.
const MAX_AGE: SignedDuration = SignedDuration::from_secs(1);
const CAPACITY: NonZeroUsize = NonZeroUsize::MIN.saturating_add(63);

pub struct Bursts {
    clock: Clock,
    /// By principal and bucket.
    runs: Mutex<LruCache<(String, String), Run>>,
}

struct Run {
    /// Of its latest uploads.
    names: VecDeque<String>,
    last: Timestamp,
    burst: Option<(Timestamp, Arc<Burst>)>,
}

/// What the uploads of one second share.
pub struct Burst {
    /// The first in order of the names that came just before it.
    least: String,
    pages: [OnceCell<Option<Page>>; 2],
    /// Names that the gateway has let through, and that the pages may be too old to show.
    taken: Mutex<HashSet<String>>,
}

/// Every name from one point up to the last of them, or to the end.
pub struct Page {
    pub after: String,
    pub names: BTreeSet<String>,
    pub is_last: bool,
}

impl Bursts {
    pub fn new(clock: Clock) -> Self {
        Self { clock, runs: Mutex::new(LruCache::new(CAPACITY)) }
    }

    /// Counts an upload, and gives the burst that it is part of.
    pub fn join(&self, principal: &str, whole: &str, name: &str) -> Option<Arc<Burst>> {
        let mut runs = self.runs.lock();
        let now = self.clock.now();
        let is_within = |then, limit| (SignedDuration::ZERO..limit).contains(&now.duration_since(then));
        let start = || Run { names: VecDeque::new(), last: now, burst: None };
        let run = runs.get_or_insert_mut((principal.to_owned(), whole.to_owned()), start);
        if !is_within(run.last, MAX_PAUSE) {
            run.names.clear();
        }
        run.names.push_front(name.to_owned());
        run.names.truncate(2 * UPLOADS);
        run.last = now;
        run.burst.take_if(|(began, _)| !is_within(*began, MAX_AGE));
        let start = || {
            let least = run.names.iter().min().cloned().unwrap_or_default();
            (now, Arc::new(Burst { least, pages: Default::default(), taken: Mutex::default() }))
        };
        (run.names.len() > UPLOADS).then(|| run.burst.get_or_insert_with(start).1.clone())
    }

    /// For when an upload has ended. It may have begun before the present burst, or outside any.
    pub fn note_written(&self, whole: &str, name: &str) {
        let runs = self.runs.lock();
        let now = self.clock.now();
        let bursts = runs.iter().filter(|((_, its), _)| its == whole).filter_map(|(_, run)| run.burst.as_ref());
        for (_, burst) in bursts.filter(|(began, _)| now.duration_since(*began) < MAX_AGE) {
            burst.take(name);
        }
    }

    /// For when a call may have made or tagged something.
    pub fn clear(&self) {
        self.runs.lock().clear();
    }
}

impl Burst {
    /// `list` gives the page that starts after a name. Most tools upload in order, give or take a few that overtake one
    /// another, so the first page starts at the latest uploads and is short. The second is for a name outside it.
    pub async fn shows_new<F: Future<Output = Option<Page>>>(&self, name: &str, list: impl Fn(String) -> F) -> bool {
        if !self.take(name) {
            return false;
        }
        let folder = name.rsplit_once('/').map_or("", |(folder, _)| folder);
        let outside = if *name < *self.least { folder } else { stem(name) };
        for (page, after) in self.pages.iter().zip([stem(&self.least), outside]) {
            match page.get_or_init(|| list(after.to_owned())).await {
                Some(page) if page.spans(name) => return page.lacks(name),
                Some(_) => {}
                None => break,
            }
        }
        false
    }

    /// Whether nobody had it yet.
    fn take(&self, name: &str) -> bool {
        self.taken.lock().insert(name.to_owned())
    }
}

impl Page {
    /// XML may not carry a control character, or space at either end, so such a name could be there in another form.
    pub fn lacks(&self, name: &str) -> bool {
        self.spans(name) && !self.names.contains(name) && name.trim() == name && !name.contains(char::is_control)
    }

    fn spans(&self, name: &str) -> bool {
        *self.after < *name && (self.is_last || self.names.last().is_some_and(|last| *name <= **last))
    }
}

/// It sorts before `name`, and after most that come before that.
fn stem(name: &str) -> &str {
    name.char_indices().next_back().and_then(|(at, _)| name.get(..at)).unwrap_or_default()
}
