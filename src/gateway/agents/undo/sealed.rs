//! What an undo's action keeps encrypted.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::action::plan::Demands;
use crate::undo::Step;
use crate::wire::Params;

#[derive(Serialize, Deserialize)]
pub struct SealedUndo {
    /// In the order of its card, each with what that showed of it.
    pub steps: Vec<(Step, Arc<Demands>)>,
    /// By step, the parameters that its card masks.
    pub secrets: Params,
    /// What the plans of the undone calls marked so.
    #[serde(default)]
    pub sensitive: BTreeSet<String>,
}
