//! How much of the store each agent's open actions take.

use std::io;

use crate::action::case::Usage;
use crate::action::{Action, State};
use crate::store::{StoreError, Table, Tx, View};

/// By agent.
pub const USAGE: Table<Usage> = Table::new("held");

/// Counts what is written to it.
struct Length(i64);

pub fn usage(view: &View<'_>, agent: &str) -> Result<Usage, StoreError> {
    Ok(view.get(&USAGE, agent)?.unwrap_or_default())
}

/// Brings the agent's total in step with what `action` takes now.
pub(super) fn count(tx: &mut Tx<'_>, action: &mut Action) -> Result<(), StoreError> {
    let now = action.usage()?;
    let before = std::mem::replace(&mut action.counted, now);
    if now == before {
        return Ok(());
    }
    match usage(&tx.view(), &action.case.agent) {
        // It is about to be counted anew, and must not keep an outcome from being recorded.
        Err(StoreError::BadRow { .. }) => Ok(()),
        total => tx.put(&USAGE, &action.case.agent, &total?.plus(now, 1).plus(before, -1)),
    }
}

impl Action {
    /// One that is being sent counts against its agent's memory instead.
    pub(super) fn usage(&self) -> Result<Usage, StoreError> {
        let [holds, unknowns] = [State::HeldForReview, State::Unknown].map(|state| i64::from(self.state == state));
        let is_waiting = self.state.is_pending() || self.state == State::Unknown;
        let bytes = if is_waiting { self.case.stored_bytes()? + self.secret_bytes } else { 0 };
        Ok(Usage { holds, unknowns, bytes })
    }
}

impl crate::action::Case {
    pub(in crate::action) fn stored_bytes(&self) -> Result<i64, StoreError> {
        let mut length = Length(0);
        serde_json::to_writer(&mut length, self)?;
        Ok(length.0)
    }
}

impl io::Write for Length {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as i64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
