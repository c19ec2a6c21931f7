//! What the log's lines say. `docs/reference/log.md` gives the fields that chain them, and the seals.
//!
//! A line about an action has these fields, and those of [`Note`]. One with nothing to say is left out.
//! An undo and its calls have the `agent` `operator=NAME`.
//!
//! | Field | Value |
//! |---|---|
//! | `action`, `agent`, `state` | These are on every such line, as is `operation`. |
//! | `operation` | The call's, `countersign:Plan`, `countersign:Undo`, or `unknown` if the request was not decoded |
//! | `account`, `account_name` | The account's id if it is known, and its name if it has one |
//! | `via` | The states passed through since the action's last line |
//! | `fingerprint` | The keyed hash that its repeats share. Plain reads and requests that were not judged have none. |
//!
//! A line that has `decision` carries the whole [`Case`](super::Case), which is the call as it was judged then.
//!
//! | Field | Value |
//! |---|---|
//! | `principal`, `region`, `classes` | The upstream role or user, the call's region, and its kinds |
//! | `production` | `true` if everything in the account is production |
//! | `params` | Its parameters. A secret appears as `[secret 1f0c…]`, a keyed hash that is equal for equal secrets. |
//! | `unknown_members` | The paths in `params` that the catalog does not know |
//! | `payload` | The `sha256` and `length` of a streamed upload |
//! | `facts`, `history` | What the gateway read about its targets, and what the rules knew of earlier calls |
//! | `decision`, `assessment` | What the rules and the assessor said |
//! | `rules_digest`, `catalog` | Which rules and which catalog judged it |
//!
//! Any other line has an `event`, and an `operator` if a person caused it.
//!
//! | `event` | Written when |
//! |---|---|
//! | `seal` | A commit ends. |
//! | `start` | The gateway starts, with its `version` and `catalog`. After a crash no `shutdown` precedes it. |
//! | `shutdown` | The gateway stops, with a count of the calls that are still `unanswered`. |
//! | `took-over` | A replica takes over the calls of the dead node `from`. |
//! | `checkpoint` | Every few minutes. `anchor` is where the newest seal is about to be copied, or null. |
//! | `signing-key-rotated` | This commit's seal names a new key. |
//! | `archived` | Commits move to `file`, whose lines have this `sha256`. `through` has each node's last `seq`. |
//! | `anchor-failed`, `archive-failed` | One could not be written, for `reason`. |
//! | `restored` | A new node begins from a backup `made` at that time, whose chains ran `through` these `seq`s. |
//! | `row-damaged` | The stored row `key` does not parse. |
//! | `salvaged` | `store salvage` has run, so earlier commits may be missing. |
//! | `rules-loaded` | Rules come into force, with their `count` and `rules_digest`. |
//! | `stop` | An `agent` is stopped, or all if that is null, or else an `account` with its `account_name`. |
//! | `resume` | A stop ends, perhaps that of one `agent` or `account_name`. `remaining` has those that are left. |
//! | `key-issued` | An `agent`'s `key` is made, or given a new `task`. It has `account_name`, `expires` and `role`. |
//! | `key-revoked` | An `agent`'s `key` is ended. |
//! | `operator-added`, `operator-removed` | The operator `name` is given its `roles`, or is removed. |
//! | `grant-given` | A grant is made. `granted` has its terms and its full text. |
//! | `grant-revoked` | An `agent`'s `grant` is ended. |
//! | `approval-withdrawn` | An operator ends what the approval of the action `about` still covered. |
//! | `undo-step` | A step of the undo `about` has its `result`, a [`StepResult`](super::undo::StepResult). |
//! | `revealed` | An operator unmasks the secrets of the action `about`. |
//! | `break-glass` | An operator breaks the glass for the action `about`, for `reason`. |

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ActionId, Earlier, State};
use crate::wire::Params;

/// What one line adds about its action.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    /// Why its state changed. Of an error from AWS only the code is kept, since the message can quote secrets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Who changed its state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
    /// Of the card that it is held with, or that was approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// When the hold or the approval lapses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    /// On a hold: its agent's other attempts at the same operation and targets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Earlier>,
    /// The grant that authorized it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<ActionId>,
    /// The plan that authorized it, and its step there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<ActionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// On the line that ends an approved plan: the steps that were not done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undone: Option<Vec<String>>,
    /// The approved action that it is a later part of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continues: Option<ActionId>,
    /// The preconditions that the gateway added.
    #[serde(skip_serializing_if = "Params::is_empty")]
    pub conditions: Params,
    /// The upstream's HTTP status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// What a probe found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
    /// On the success of a change that must not be repeated by accident.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub once_only: bool,
    /// A permitted read that no budget or history rule counts. No further line follows unless it fails.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub plain_read: bool,
}

/// A line about anything but a change in an action's state.
#[derive(Serialize)]
pub struct Event<'a> {
    event: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    operator: Option<&'a str>,
    #[serde(flatten)]
    details: Value,
}

/// Any line, as it is read back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub node: String,
    pub seq: u64,
    pub time: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<String>,
    pub action: Option<ActionId>,
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub account: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub account_name: String,
    pub operation: Option<String>,
    pub state: Option<State>,
    #[serde(default)]
    pub via: Vec<State>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// Named so that they are skipped. What `note` does not know is first built as a tree.
    #[serde(default, skip_serializing, rename = "params")]
    _params: IgnoredAny,
    #[serde(default, skip_serializing, rename = "facts")]
    _facts: IgnoredAny,
    #[serde(flatten)]
    pub note: Note,
}

impl Line {
    /// Tells most lines from the rest without parsing them.
    pub fn is_plain_read(text: &[u8]) -> bool {
        text.ends_with(br#","plain_read":true}"#)
    }

    pub fn is_from(text: &[u8], node: &str) -> bool {
        text.strip_prefix(br#"{"node":""#).is_some_and(|rest| rest.starts_with(node.as_bytes()))
    }
}

impl Note {
    pub fn because(reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..Self::default() }
    }

    pub fn by(self, operator: &str) -> Self {
        Self { operator: Some(operator.to_owned()), ..self }
    }
}

impl<'a> Event<'a> {
    /// `details` is a JSON object.
    pub fn new(event: &'a str, details: Value) -> Self {
        Self { event, operator: None, details }
    }

    pub fn by(self, operator: &'a str) -> Self {
        Self { operator: Some(operator), ..self }
    }
}
