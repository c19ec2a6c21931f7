//! Every way in which the pipeline changes a call's classes, for proofs about rules.

use super::{clients, downloads, harmless};
use crate::catalog::{Class, Op};
use crate::rules::LateClasses;

pub fn late_classes(op: Op) -> LateClasses {
    let is_download = !op.model.classes.is_change() && downloads::is_download(op);
    let is_ordinary_read = op.possible_classes().iter().all(|class| class < Class::ReadSecret);
    let dry_run = harmless::dry_run_test(op).filter(|test| test.path.member(op.service, op.input()).is_some());
    LateClasses {
        reads_secret: is_download || downloads::may_copy(op) || clients::may_answer_secret(op),
        lesser: harmless::lesser_classes(op),
        dry_run: dry_run.filter(|_| !is_ordinary_read),
    }
}
