//! What a node that died may have left unsaid.

use jiff::SignedDuration;

use crate::action::{Line, settle};
use crate::clock::later;
use crate::gateway::shared::Shared;
use crate::store::StoreError;

pub const REASON: &str = "the gateway went down before it recorded an answer";

/// An answer is written within microseconds of its record. This allows for a machine that was struggling.
const LAST_MOMENTS: SignedDuration = SignedDuration::from_secs(1);

/// The lines of `node`'s final second, if that was lately and it did not shut down in good order.
pub fn last_moments(shared: &Shared, node: &str) -> Result<Vec<Line>, StoreError> {
    let log = shared.store.log();
    let (mut cursor, mut lines) = (log.end()?, Vec::new());
    let (oldest, mut since) = (log.seek(later(shared.clock.now(), -settle::REPEAT_NOTICE_LIFETIME))?, None);
    while cursor > oldest {
        let page = log.before(cursor)?;
        for text in page.lines().rev().filter(|text| Line::is_from(text, node) && !Line::is_plain_read(text)) {
            let line: Line = serde_json::from_slice(text)?;
            let since = *since.get_or_insert(later(line.time, -LAST_MOMENTS));
            if line.time < since || matches!(line.event.as_deref(), Some("shutdown" | "start")) {
                return Ok(lines);
            }
            lines.push(line);
        }
        cursor = if page.lines.is_empty() { oldest } else { page.next };
    }
    Ok(lines)
}
