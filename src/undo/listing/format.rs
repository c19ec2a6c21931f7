//! The list of changes as `changes --json` prints it. Scripts rely on these names. Secrets are masked by now.
//!
//! [`Listing`] is the outermost object. Later versions may add members.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::action::ActionId;
use crate::action::changes::Allowed;
use crate::facts::{Difference, Effect, Reversal};
use crate::recipes::Fate;
use crate::value::Value;
use crate::wire::Params;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Whole,
    /// For a person: many like parts of one whole are one entry, and long lists are cut.
    Brief,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Listing {
    /// Nothing earlier is listed.
    pub since: Timestamp,
    /// In the order of their first calls.
    pub resources: Vec<Resource>,
    /// Calls whose outcome is not known.
    pub unknown: Vec<Calls>,
    /// Calls that ran code.
    pub executed: Vec<Calls>,
    /// Sends, and other work inside resources.
    pub other: Vec<Calls>,
    /// The total. Nothing is subtracted for what was deleted or stopped.
    pub monthly_cost: Cost,
    /// What the list may lack.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Resource {
    /// `created`, `changed` or `deleted`.
    pub change: Fate,
    #[serde(rename = "type")]
    pub kind: String,
    /// For an entry of many parts, the name of their whole.
    pub name: String,
    pub arn: Option<String>,
    /// How many parts it stands for, if it is such an entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parts: Option<usize>,
    pub account: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub account_name: String,
    pub region: String,
    pub differences: Vec<Setting>,
    /// Calls that succeeded, and whose effect AWS did not show yet.
    pub asked: Vec<Asked>,
    /// The operations that changed it in some way that `differences` does not tell.
    pub changed_by: Vec<String>,
    /// A stack's.
    pub members: Vec<Member>,
    /// How many more differences and members there are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted: Option<usize>,
    /// Sentences, such as that somebody else changed it between two calls.
    pub notes: Vec<String>,
    pub agents: Vec<String>,
    pub operations: Vec<String>,
    pub allowed_by: Vec<Authority>,
    /// `None` for one that is gone. One that was resized counts in full, since its earlier price is not known.
    pub monthly_cost: Option<Cost>,
    /// Its `extent` is `whole`, `part` or `none`, and `lost` says what would not come back. Changes made outside the
    /// gateway are not taken into account.
    pub undo: Reversal,
    /// What to give to `undo`, oldest first. A brief list leaves out very many.
    pub actions: Vec<ActionId>,
    /// The times of its first and last calls.
    pub first: Timestamp,
    pub last: Timestamp,
    pub later: Option<Later>,
}

/// One value, before the first call and after the last. Null stands for no value.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    /// What it belongs to, such as `bucket policy`.
    pub setting: String,
    pub field: String,
    pub from: Option<Value>,
    pub to: Option<Value>,
    /// For a statement of a policy, the access that is gained or lost.
    pub meaning: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Asked {
    pub operation: String,
    pub params: Params,
}

/// A stack's resource, as in the deployments that AWS accepted, even if those rolled back afterwards.
#[derive(Debug, Serialize, Deserialize)]
pub struct Member {
    /// `add`, `import`, `change`, `change-or-replace`, `replace` or `delete`.
    pub change: Effect,
    #[serde(rename = "type")]
    pub kind: String,
    pub logical_id: String,
    /// Its name or id before the deployment.
    pub physical_id: Option<String>,
    /// The names of those that changed.
    pub properties: Vec<String>,
    /// The stack has let go of it, and it is still there.
    pub retained: bool,
}

/// A call on the resource that came after the selected ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Later {
    pub change: Fate,
    pub agent: String,
    pub action: ActionId,
}

/// Like calls by one agent on one resource.
#[derive(Debug, Serialize, Deserialize)]
pub struct Calls {
    pub operation: String,
    /// It may include calls from up to a minute before `since`.
    pub count: u64,
    /// This and `name` are of their target.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub name: Option<String>,
    pub account: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub account_name: String,
    pub region: String,
    pub agent: String,
    pub allowed_by: Authority,
    /// The first.
    pub action: ActionId,
    pub first: Timestamp,
    pub last: Timestamp,
}

/// What allowed a call. Its `kind` is `rule`, `approval`, `grant` or `plan`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Authority {
    Rule { rules: Vec<String> },
    Approval { approvers: Vec<String> },
    Grant { id: ActionId, given_by: String },
    Plan { id: ActionId, approvers: Vec<String> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// Otherwise it is at least `cents`.
    pub known: bool,
    /// US cents a month.
    pub cents: u64,
    /// What has no price, and why.
    pub unpriced: Vec<String>,
}

impl Setting {
    pub(super) fn new(setting: &str, Difference { field, current, requested, meaning, .. }: Difference) -> Self {
        Self { setting: setting.to_owned(), field, from: current, to: requested, meaning }
    }
}

impl From<&Allowed> for Authority {
    fn from(allowed: &Allowed) -> Self {
        match allowed.clone() {
            Allowed::Rules(rules) => Self::Rule { rules },
            Allowed::Approval(approvers) => Self::Approval { approvers },
            Allowed::Grant { id, by } => Self::Grant { id, given_by: by },
            Allowed::Plan { id, by } => Self::Plan { id, approvers: by },
        }
    }
}
