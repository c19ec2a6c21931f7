//! What it means that a lookup gave no answer.

use crate::catalog::{LOOKUPS, Op};
use crate::facts::{Fact, Target};
use crate::recipes::format::resource_type::Read;
use crate::recipes::naming::name::ResourceName;
use crate::recipes::permissions::permission;
use crate::recipes::reader::ReadError;
use crate::text::clipped;
use crate::wire::{AwsError, Params};

/// Each target of a batch gets the reason, and AWS's message may quote all their names.
const MAX_REASON: usize = 500;

#[derive(Clone, Debug)]
pub struct Failure {
    pub error: ReadError,
    /// For a card.
    pub why: String,
}

impl Failure {
    pub fn new(op: Op, error: ReadError) -> Self {
        let why = if error.is_denied() { denial(op) } else { format!("{} failed: {error}", op.id()) };
        Self { why: clipped(&why, MAX_REASON).into_owned(), error }
    }

    pub fn unfit(why: String) -> Self {
        Self { error: ReadError::Unfit(why.clone()), why }
    }

    /// For a target that was neither found nor absent.
    pub fn of_target(target: Option<&Target>) -> Self {
        let why = target.and_then(Target::why_unread).unwrap_or("no recipe reads it").to_owned();
        match target.map(|target| &target.fact) {
            Some(Fact::Failed(_)) => Self { error: ReadError::Unanswered(why.clone()), why },
            _ => Self::unfit(why),
        }
    }

    /// Nobody can make `read`, however the name is spelt and however often it is tried.
    pub fn is_settled(&self, read: &Read) -> bool {
        self.error.is_denied() || self.error.is_unimplemented() || self.is_mistyped_beside_tags(read)
    }

    pub fn may_pass(&self, read: &Read) -> bool {
        self.error.may_pass() && !self.is_mistyped_beside_tags(read)
    }

    /// Tags that are there and cannot be taken in may be the protection. The message gives the member's path.
    fn is_mistyped_beside_tags(&self, read: &Read) -> bool {
        let ReadError::Aws(error) = &self.error else { return false };
        let tags = read.tags.as_ref().and_then(|path| path.steps().filter(|step| *step != "*").last());
        error.code == AwsError::MISTYPED && !tags.is_some_and(|member| error.message.contains(member))
    }

    /// AWS says that nothing could have the name that `read` was given.
    pub fn is_about_name(&self, read: &Read, named: &ResourceName) -> bool {
        let ReadError::Aws(error) = &self.error else { return false };
        let message = error.message.to_lowercase();
        let mut words = naming_members(&read.with).into_iter().chain([&named.name]);
        let is_invalid =
            LOOKUPS.errors.invalid.is_match(&error.code) && words.any(|it| message.contains(&it.to_lowercase()));
        !self.error.may_pass()
            && !self.error.is_denied()
            && (is_invalid || LOOKUPS.errors.malformed.is_match(&error.code))
    }
}

/// Those that a template fills in, at any depth.
fn naming_members(with: &Params) -> Vec<&String> {
    let naming = with.iter().flat_map(|(member, value)| match value.as_object() {
        Some(inner) => naming_members(inner),
        None => Vec::from_iter(value.as_str().filter(|text| text.contains('{')).map(|_| member)),
    });
    naming.collect()
}

/// It leaves out AWS's message, which differs from one session to the next.
pub fn denial(op: Op) -> String {
    format!("neither the caller nor the gateway has the permission {} for it", permission(op))
}
