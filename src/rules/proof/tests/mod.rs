//! These run the real cvc5, and fail without it.

mod edits;
mod idle;
mod random;

use std::sync::LazyLock;
use std::time::Duration;

use super::report::Comparison;
use super::*;
use crate::catalog::Op;
use crate::recipes::ParamTest;
use crate::rules::{RuleSet, run_tests};

/// The gateway's own is above this folder. The black-box tests use that.
fn late_classes(op: Op) -> LateClasses {
    static DRY_RUN: LazyLock<ParamTest> = LazyLock::new(|| "DryRun=true".to_owned().try_into().unwrap());
    LateClasses {
        reads_secret: ["s3:GetObject", "countersign:SignDownloadUrl"].contains(&op.id()),
        dry_run: (op.id() == "ec2:TerminateInstances").then_some(&DRY_RUN),
        ..LateClasses::default()
    }
}

async fn solver() -> Solver {
    Solver::start(Duration::from_mins(20)).await.unwrap_or_else(|error| panic!("{error}"))
}

/// Also checks that each example that is printed passes with the old rules, and fails with the new.
async fn compared(old: &RuleSet, new: &RuleSet, solver: &mut Solver) -> Comparison {
    let comparison = compare(old, new, late_classes, solver).await;
    if comparison.conclusion() == Conclusion::Easier {
        let (file, count) = (tempfile::NamedTempFile::new().unwrap(), comparison.loosenings.len());
        std::fs::write(&file, comparison.to_string()).unwrap();
        for (rules, end) in [(old, format!("\n{count} passed, 0 failed")), (new, format!("\n0 passed, {count} failed"))]
        {
            let report = run_tests(rules, file.path()).unwrap().to_string();
            assert!(report.ends_with(&end) && !report.contains("no rule has the id"), "{comparison}\n{report}");
        }
    }
    comparison
}

#[test]
fn every_sample_is_in_the_catalog() {
    use super::witness::params;
    assert!(samples::operations().count() > 20);
    for id in samples::operations() {
        let op = crate::catalog::operation(id).unwrap_or_else(|| panic!("{id}"));
        assert_eq!(crate::rules::language::params::misfit(op, &params::plainest(op)), None, "{id}");
    }
    for (key, value) in samples::production() {
        assert!(crate::facts::Mark::Production.is_set_by(key, value), "{key}");
    }
}
