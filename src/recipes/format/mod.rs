//! The files in `catalog/recipes`, and the small languages in them.
//!
//! A recipe says which resources a service's operations name, and how to read their tags and state. `recipe.rs` and
//! `resource_type.rs` have every key.
//!
//! ```toml
//! [types.table]
//! arn = "dynamodb:{region}:{account}:table/{name}"
//! gone.TableStatus = ["DELETING"]
//!
//! [[types.table.reads]]
//! call = "DescribeTable"
//! with.TableName = "{given}"
//! absent = ["ResourceNotFoundException"]
//! item = "Table"
//! name = "TableName"
//! arn = "TableArn"
//! identity = ["TableId"]
//! state = ["TableStatus", "Indexes=GlobalSecondaryIndexes.*.IndexName"]
//!
//! [[types.table.reads]]
//! call = "ListTagsOfResource"
//! with.ResourceArn = "{arn}"
//! tags = "Tags"
//!
//! [[calls]]
//! operations = ["ImportTable"]
//! on = ["table TableCreationParameters.TableName"]
//! probe = "made"
//! ```
//!
//! An operation counts as checked only while every member of its request that looks like a name is accounted for, by
//! its entry or by `[members]`. A call that gives any other such member is a guess.
//!
//! A file is laid over the derived recipe that `countersign coverage SERVICE --recipe` prints, so it needs only what
//! differs: see `layers.rs`. `cargo test --lib recipes` checks every recipe against the catalog, and
//! `integration/test_every_type.py` tries them on emulators.

pub mod embedded;
pub mod error_code;
pub mod field;
mod layers;
pub mod name_form;
pub mod param_test;
pub mod path;
pub mod recipe;
pub mod relation;
pub mod resource_type;
pub mod tags;
mod target_spec;
pub mod template;
