//! What a call acts on, and what became of it, from the gateway's own Describe calls.
//!
//! All that is known about AWS here is in the recipes, reviewed or derived. `format` reads those files, `naming` finds the resources
//! that a call names, and `lookup` reads them. Start at `lookup/gather.rs`.

mod conditions;
mod coverage;
mod creation;
mod difference;
mod format;
mod inverse;
mod lookup;
mod naming;
mod needed;
mod permissions;
mod probe;
mod reader;
mod stores;
#[cfg(test)]
mod tests;
mod trial;
mod upload;

pub use conditions::conditions;
pub use coverage::{Coverage, Review, coverage, reads_tags_for};
pub use creation::binding::Binding;
pub use creation::earlier::Earlier;
pub use creation::ended::ended;
pub use creation::key::{is_same_type, resource_key};
pub use creation::made::{Made, Succeeded};
pub use creation::making::{copied_types, may_make, would_make};
pub use creation::members::{Added, Origin, has_companions};
pub use difference::{
    Masks, compare_settings, compare_values, compares, differences, is_dependent, is_ordered, secret_properties,
    undone_by,
};
pub use format::param_test::ParamTest;
pub use inverse::aws_backup::{
    Recovery, Seen, Stage, Taking, backup_offers, deleted_backup, excuse_backups, may_follow_backup,
};
pub use inverse::{
    Edit, Edits, Entries, Fate, InverseSource, Presence, ResourceEdit, Setting, Snapshot, Subject, UNDO_CONVENTIONS,
    UNREAD_ENTRY, differing, foresee, inverse_source, may_leave_edits, may_make_undoable, same, subjects,
};
pub use lookup::failure::Failure;
pub use lookup::gather::{Freshness, Gatherer, Scope};
pub use lookup::lag::{SentTags, lag};
pub use naming::references::{may_change_tags, may_have_sources, targets};
pub use naming::stack_types::reads_cloudformation_type;
pub use needed::{beyond_power_user, lookup_permissions};
pub use probe::{Probe, probe};
pub use reader::{ReadError, Reader, ask};
pub use stores::{holds_data, may_destroy_store};
pub use trial::{Trial, TrialResult, try_service};
pub use upload::{continues, opened, opens};
