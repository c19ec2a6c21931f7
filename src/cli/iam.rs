//! `countersign iam`: a role for the gateway, so that AWS refuses a protected change even if the gateway does not.

use serde_json::json;

use crate::upstream::protect_policy;

/// A CloudFormation template, as JSON.
pub fn template() -> String {
    let or_default = |parameter: &str, default: &str| json!({ "Fn::If": [format!("No{parameter}"), { "Fn::Sub": default }, { "Ref": parameter }] });
    let template = json!({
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
                "Description": "The ARN of the managed policy that bounds what any agent can do. Left empty, PowerUserAccess.",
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
                    "Policies": [{ "PolicyName": "countersign-protect", "PolicyDocument": protect_policy([]) }],
                    // So that the role cannot take the deny off itself.
                    "Tags": [{ "Key": "countersign", "Value": "protect" }],
                },
            },
        },
        "Outputs": { "RoleArn": { "Value": { "Fn::GetAtt": ["Role", "Arn"] } } },
    });
    format!("{template:#}")
}
