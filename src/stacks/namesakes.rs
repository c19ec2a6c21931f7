//! The resources that already have the names which a template gives its new members. A create may take one over.

use futures_util::StreamExt;

use super::collected::MAX_REACHED;
use super::{Inspector, LOOKUPS_AT_ONCE};
use crate::catalog::Op;
use crate::facts::{Fact, Inspection, Role, Target};
use crate::recipes::{self, Freshness, Reader};
use crate::wire::{Call, Params};

impl<R: Reader> Inspector<'_, R> {
    /// Notes in `inspection` which names are free, and whether any could not be told.
    pub(super) async fn namesakes(
        &self,
        creates: Vec<(Op, Params)>,
        region: &str,
        inspection: &mut Inspection,
        freshness: Freshness,
    ) -> Vec<Target> {
        inspection.reaches_outside |= creates.len() > MAX_REACHED;
        let mut lookups = Vec::new();
        for (op, params) in creates.into_iter().take(MAX_REACHED) {
            let call = Call { op, region: region.to_owned(), params, unknown: Vec::new(), payload: None };
            lookups.push(async move {
                let targets = self.gatherer.gather(self.reader, self.scope, &call, freshness).await.targets;
                targets.into_iter().find(|target| target.role == Role::Subject)
            });
        }
        let looked_up: Vec<_> = futures_util::stream::iter(lookups).buffered(LOOKUPS_AT_ONCE).collect().await;
        let mut found = Vec::new();
        for target in looked_up {
            match target {
                Some(target @ Target { fact: Fact::Found(_), .. }) => found.push(target),
                Some(target @ Target { fact: Fact::Absent, .. }) => {
                    inspection.free_names.extend(recipes::resource_key(&target, self.scope.account, region));
                }
                _ => inspection.reaches_outside = true,
            }
        }
        found
    }
}
