//! The holds and UNKNOWNs, kept in transition by following the log, so that nobody reads every card to learn what changed.

use std::collections::{BTreeMap, BTreeSet};

use super::{caption, records};
use crate::action::{ActionId, Card, State};
use crate::catalog::Class;
use crate::gateway::{Access, AccessError};
use crate::store::Cursor;

#[derive(Default)]
pub struct Open {
    cursor: Option<Cursor>,
    pub holds: BTreeMap<ActionId, Kind>,
    /// With the id and the name of each one's account.
    pub unknowns: BTreeMap<ActionId, [String; 2]>,
}

/// What the holds of one group in the queue share.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
pub struct Kind {
    pub agent: String,
    #[serde(default)]
    pub account: String,
    #[serde(default)]
    pub account_name: String,
    pub operation: String,
    pub destroys: bool,
}

impl Kind {
    /// Its agent, and the account if that has a name.
    pub fn caller(&self) -> String {
        caption::in_account(&self.agent, &self.account_name)
    }
}

/// Further behind than this many commits, it is quicker to read the cards than the log.
const FAR_BEHIND: u64 = 4096;

impl Open {
    /// Returns the actions that may have become, changed as, or ceased to be holds or UNKNOWNs.
    pub fn catch_up(&mut self, access: &Access) -> Result<BTreeSet<ActionId>, AccessError> {
        let log = access.log();
        let end = log.end()?;
        let Some(mut cursor) = self.cursor.take().filter(|cursor| end.0.saturating_sub(cursor.0) < FAR_BEHIND) else {
            return self.start_at(end, access);
        };
        let mut touched = BTreeSet::new();
        records::follow(&log, &mut cursor, |page| {
            let matter = records::transitions(page).filter(|transition| {
                matches!(transition.state, State::HeldForReview | State::Authorized | State::Unknown)
                    || self.holds.contains_key(&transition.action)
                    || self.unknowns.contains_key(&transition.action)
            });
            touched.extend(matter.map(|transition| transition.action));
        })?;
        for id in &touched {
            self.holds.remove(id);
            self.unknowns.remove(id);
            access.open_card(*id)?.into_iter().for_each(|card| self.add(card));
        }
        self.cursor = Some(cursor);
        Ok(touched)
    }

    fn start_at(&mut self, end: Cursor, access: &Access) -> Result<BTreeSet<ActionId>, AccessError> {
        let mut open = Self { cursor: Some(end), ..Self::default() };
        for state in [State::HeldForReview, State::Unknown] {
            access.each_card(state, |card| {
                open.add(card);
                Ok(())
            })?;
        }
        let before = std::mem::replace(self, open);
        Ok(before.holds.keys().chain(self.holds.keys()).copied().collect())
    }

    fn add(&mut self, card: Card) {
        if card.listed_as() == State::HeldForReview {
            let destroys = card.classes.contains(Class::Destroy);
            let Card { id, agent, account, account_name, operation, .. } = card;
            self.holds.insert(id, Kind { agent, account, account_name, operation, destroys });
        } else if card.state == State::Unknown {
            self.unknowns.insert(card.id, [card.account, card.account_name]);
        }
    }
}
