//! Folds a stack's deployments into what became of each member.

use indexmap::IndexMap;

use super::format::Member;
use crate::facts::{Change, Effect};

/// `changes` are in the order of their deployments.
pub fn fold<'a>(changes: impl Iterator<Item = &'a Change>) -> Vec<Member> {
    let mut members = IndexMap::<(&str, &str), Option<Member>>::new();
    for change in changes {
        let place = members.entry((&change.resource, &change.kind)).or_default();
        let next = member(change);
        *place = match place.take() {
            Some(earlier) => followed_by(earlier, next),
            None => Some(next),
        };
    }
    members.into_values().flatten().collect()
}

fn member(Change { effect, resource, kind, properties, particulars }: &Change) -> Member {
    let change = match (effect, particulars.replaced) {
        (Effect::ChangeOrReplace, Some(true)) => Effect::Replace,
        (Effect::ChangeOrReplace, Some(false)) => Effect::Change,
        _ => *effect,
    };
    Member {
        change,
        kind: kind.clone(),
        logical_id: resource.clone(),
        physical_id: Some(particulars.physical_id.clone()).filter(|id| !id.is_empty()),
        properties: properties.clone(),
        retained: particulars.retained && change.may_destroy(),
    }
}

fn followed_by(mut earlier: Member, next: Member) -> Option<Member> {
    earlier.change = match (earlier.change, next.change) {
        (Effect::Add, Effect::Delete) if !next.retained => return None,
        (_, Effect::Delete) => return Some(next),
        (Effect::Add | Effect::Import, _) => return Some(earlier),
        (Effect::Delete | Effect::Replace, _) | (_, Effect::Replace) => Effect::Replace,
        (Effect::ChangeOrReplace, _) => Effect::ChangeOrReplace,
        (Effect::Change, next) => next,
    };
    earlier.properties.retain(|name| !next.properties.contains(name));
    earlier.properties.extend(next.properties);
    Some(earlier)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_members_deployments_come_to_one_change_or_none() {
        use Effect::{Add, Change as Alter, Delete, Replace};
        let net = |effects: &[Effect]| {
            let changes = Vec::from_iter(effects.iter().map(|it| Change::new(*it, "Jobs", "AWS::SQS::Queue")));
            fold(changes.iter()).pop().map(|it| it.change)
        };
        assert_eq!(net(&[Add, Alter, Delete]), None);
        assert_eq!(net(&[Add, Delete, Add, Replace]), Some(Add));
        assert_eq!(net(&[Alter, Delete]), Some(Delete));
        assert_eq!(net(&[Delete, Add, Alter]), Some(Replace));
        assert_eq!(net(&[Alter, Alter]), Some(Alter));
    }
}
