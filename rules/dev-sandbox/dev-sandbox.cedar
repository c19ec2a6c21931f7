// With the default rules beside it: routine work on what the agent made, or what is tagged env=dev, needs no person.
// Nothing here launches or resizes what is billed by the hour.

// Where the name is taken, these would change somebody else's, and are not permitted.
@id("make-things")
permit (
    principal,
    action in [
        Action::"s3:CreateBucket", Action::"dynamodb:CreateTable", Action::"sqs:CreateQueue", Action::"sns:CreateTopic",
        Action::"ssm:PutParameter", Action::"logs:CreateLogGroup"
    ],
    resource
)
when { resource.new };

@id("own-things")
permit (
    principal,
    action in [Action::"s3:*", Action::"dynamodb:*", Action::"sqs:*", Action::"sns:*", Action::"ssm:*", Action::"logs:*"],
    resource
)
when { action in [Action::"write", Action::"destroy"] }
when { resource.createdBy == principal.name && !resource.production };

@id("dev-data")
permit (
    principal,
    action in [
        Action::"s3:PutObject", Action::"s3:CopyObject", Action::"s3:DeleteObject", Action::"s3:DeleteObjects",
        Action::"s3:CreateMultipartUpload", Action::"s3:UploadPart", Action::"s3:UploadPartCopy",
        Action::"s3:CompleteMultipartUpload", Action::"s3:AbortMultipartUpload",
        Action::"dynamodb:PutItem", Action::"dynamodb:UpdateItem", Action::"dynamodb:DeleteItem",
        Action::"dynamodb:BatchWriteItem",
        Action::"sqs:SendMessage", Action::"sqs:SendMessageBatch", Action::"sqs:ReceiveMessage",
        Action::"sqs:DeleteMessage", Action::"sqs:DeleteMessageBatch", Action::"sqs:PurgeQueue",
        Action::"sns:Publish", Action::"ssm:PutParameter", Action::"ssm:DeleteParameter"
    ],
    resource
)
when { resource.hasTag("env") && resource.getTag("env") == "dev" };

@id("dev-compute")
permit (
    principal,
    action in [
        Action::"ec2:StopInstances", Action::"ec2:RebootInstances", Action::"ec2:TerminateInstances",
        Action::"lambda:Invoke", Action::"lambda:UpdateFunctionCode"
    ],
    resource
)
when { resource.hasTag("env") && resource.getTag("env") == "dev" };

@id("five-terminations-an-hour") @hold("That is a lot of instances") @after("5/1h")
permit (principal, action == Action::"ec2:TerminateInstances", resource);

// An agent that has seen a secret could write it somewhere less guarded.
@id("secret-read") @remember("released")
permit (principal, action in Action::"read-secret", resource);

@id("ask-after-a-secret") @hold("This agent read a secret in the last hour")
permit (principal, action in Action::"change", resource)
when { principal.since has "secret-read" && principal.since["secret-read"] < duration("1h") };
