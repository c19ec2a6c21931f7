//! `countersign iam`: a role for the gateway, so that AWS refuses a protected change even if the gateway does not.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::common::{say_json, services};
use crate::recipes::{beyond_power_user, lookup_permissions};
use crate::upstream::protect_policy;

#[derive(Args)]
pub struct Iam {
    /// Print an IAM policy for the reads that the gateway needs to judge calls, in these services or in all. For cloudformation it allows reading any object, since a template may be anywhere
    #[arg(long, value_name = "SERVICE", num_args = 0..)]
    lookups: Option<Vec<String>>,
    /// Also allow the listings that `doctor --recipes` makes
    #[arg(long, requires = "lookups")]
    listings: bool,
}

impl Iam {
    pub fn run(self) -> Result<()> {
        match self.lookups {
            Some(names) => say_json(&allowing(&lookup_permissions(services(&names)?, self.listings))),
            None => say_json(&template()),
        }
    }
}

fn allowing(actions: &BTreeSet<String>) -> Value {
    json!({ "Version": "2012-10-17", "Statement": [{ "Effect": "Allow", "Action": actions, "Resource": "*" }] })
}

/// A CloudFormation template.
fn template() -> Value {
    let or_default = |parameter: &str, default: &str| json!({ "Fn::If": [format!("No{parameter}"), { "Fn::Sub": default }, { "Ref": parameter }] });
    // Agents can make these reads too, so a policy that the operator chose as their bound is not widened.
    let lookups = json!({ "PolicyName": "countersign-lookups", "PolicyDocument": allowing(&beyond_power_user()) });
    json!({
        "AWSTemplateFormatVersion": "2010-09-09",
        "Description": "The role that a Countersign gateway signs with. It cannot change what is tagged countersign=protect.",
        "Parameters": {
            "Gateway": {
                "Type": "String",
                "Default": "",
                "Description": "The ARN of the user or role that the gateway starts as. Left empty, any in this account that IAM allows.",
            },
            "Permissions": {
                "Type": "String",
                "Default": "",
                "Description": "The ARN of the managed policy that bounds what any agent can do. Left empty, PowerUserAccess and the lookups that it lacks.",
            },
        },
        "Conditions": {
            "NoGateway": { "Fn::Equals": [{ "Ref": "Gateway" }, ""] },
            "NoPermissions": { "Fn::Equals": [{ "Ref": "Permissions" }, ""] },
        },
        "Resources": {
            "Role": {
                "Type": "AWS::IAM::Role",
                "Properties": {
                    "AssumeRolePolicyDocument": {
                        "Version": "2012-10-17",
                        "Statement": [{
                            "Effect": "Allow",
                            "Principal": { "AWS": or_default("Gateway", "arn:${AWS::Partition}:iam::${AWS::AccountId}:root") },
                            "Action": "sts:AssumeRole",
                        }],
                    },
                    "ManagedPolicyArns": [or_default("Permissions", "arn:${AWS::Partition}:iam::aws:policy/PowerUserAccess")],
                    "Policies": [
                        { "PolicyName": "countersign-protect", "PolicyDocument": protect_policy([]) },
                        { "Fn::If": ["NoPermissions", lookups, { "Ref": "AWS::NoValue" }] },
                    ],
                    // So that the role cannot take the deny off itself.
                    "Tags": [{ "Key": "countersign", "Value": "protect" }],
                },
            },
        },
        "Outputs": { "RoleArn": { "Value": { "Fn::GetAtt": ["Role", "Arn"] } } },
    })
}
