// Lets Terraform or OpenTofu lock, read, write and unlock one state, so that a hold never strands it.
// The changes that it applies are still judged by the default rules beside this file.
// Replace the bucket, the key and the table with your own, and name the agent if you have several.

@id("state")
permit (
    principal,
    action in [
        Action::"s3:GetObject", Action::"s3:HeadObject", Action::"s3:PutObject", Action::"s3:CreateMultipartUpload",
        Action::"s3:UploadPart", Action::"s3:CompleteMultipartUpload", Action::"s3:AbortMultipartUpload"
    ],
    resource
)
when { ["my-state/app.tfstate", "my-state/app.tfstate.tflock"].contains(resource.name) };

// The state itself cannot be deleted this way.
@id("unlock")
permit (principal, action == Action::"s3:DeleteObject", resource)
when { resource.name == "my-state/app.tfstate.tflock" };

// Only for backends that set `dynamodb_table`.
@id("lock-in-table")
permit (principal, action == Action::"dynamodb:PutItem", resource)
when {
    context.params.TableName == "my-locks" && context.params has Item.LockID.S &&
    ["my-state/app.tfstate", "my-state/app.tfstate-md5"].contains(context.params.Item.LockID.S)
};

@id("unlock-in-table")
permit (principal, action == Action::"dynamodb:DeleteItem", resource)
when {
    context.params.TableName == "my-locks" && context.params has Key.LockID.S &&
    context.params.Key.LockID.S == "my-state/app.tfstate"
};
