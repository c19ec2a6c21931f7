// With the default rules beside it: routine work on what the agent made, or what is tagged env=dev, needs no person.
// Nothing here launches or resizes what is billed by the hour.

// Where the name is taken, these would change somebody else's, and are not permitted.
@id("make-things")
permit (principal, action in [Action::"s3:CreateBucket", Action::"sns:CreateTopic", Action::"logs:CreateLogGroup"], resource)
when { resource.new };

// Provisioned capacity, which is the default, is billed by the hour. Warm throughput is billed at once.
@id("make-on-demand-tables")
permit (principal, action == Action::"dynamodb:CreateTable", resource)
when { resource.new && context.params has BillingMode && context.params.BillingMode == "PAY_PER_REQUEST" }
unless { context.params has WarmThroughput || context.params has GlobalSecondaryIndexes.WarmThroughput };

// A redrive policy sends messages to another queue, which may be anybody's.
@id("make-queues")
permit (principal, action == Action::"sqs:CreateQueue", resource)
when { resource.new }
unless { context.params has Attributes.RedrivePolicy };

// An advanced parameter is billed by the hour.
@id("standard-parameters")
permit (principal, action == Action::"ssm:PutParameter", resource)
when {
    resource.new || (resource.createdBy == principal.name && !resource.production) ||
    (resource.hasTag("env") && resource.getTag("env") == "dev")
}
unless { context.params has Tier && context.params.Tier != "Standard" };

// Left out are the calls that point one resource at another, such as subscriptions, logging and replication.
@id("own-things")
permit (
    principal,
    action in [
        Action::"s3:PutObject", Action::"s3:CopyObject", Action::"s3:DeleteObject", Action::"s3:DeleteObjects",
        Action::"s3:CreateMultipartUpload", Action::"s3:UploadPart", Action::"s3:UploadPartCopy",
        Action::"s3:CompleteMultipartUpload", Action::"s3:AbortMultipartUpload",
        Action::"s3:PutObjectTagging", Action::"s3:DeleteObjectTagging", Action::"s3:PutBucketVersioning",
        Action::"s3:PutBucketLifecycleConfiguration", Action::"s3:DeleteBucketLifecycle", Action::"s3:DeleteBucket",
        Action::"dynamodb:PutItem", Action::"dynamodb:UpdateItem", Action::"dynamodb:DeleteItem",
        Action::"dynamodb:BatchWriteItem", Action::"dynamodb:TransactWriteItems", Action::"dynamodb:UpdateTimeToLive",
        Action::"dynamodb:TagResource", Action::"dynamodb:UntagResource", Action::"dynamodb:DeleteTable",
        Action::"sqs:SendMessage", Action::"sqs:SendMessageBatch", Action::"sqs:ReceiveMessage",
        Action::"sqs:ChangeMessageVisibility", Action::"sqs:ChangeMessageVisibilityBatch",
        Action::"sqs:DeleteMessage", Action::"sqs:DeleteMessageBatch", Action::"sqs:PurgeQueue",
        Action::"sqs:TagQueue", Action::"sqs:UntagQueue", Action::"sqs:DeleteQueue",
        Action::"sns:Publish", Action::"sns:PublishBatch", Action::"sns:TagResource", Action::"sns:UntagResource",
        Action::"sns:DeleteTopic",
        Action::"ssm:AddTagsToResource", Action::"ssm:RemoveTagsFromResource", Action::"ssm:DeleteParameter",
        Action::"ssm:DeleteParameters",
        Action::"logs:CreateLogStream", Action::"logs:PutLogEvents", Action::"logs:DeleteLogStream",
        Action::"logs:PutRetentionPolicy", Action::"logs:DeleteRetentionPolicy", Action::"logs:TagResource",
        Action::"logs:UntagResource", Action::"logs:DeleteLogGroup"
    ],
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
        Action::"sns:Publish", Action::"ssm:DeleteParameter"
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
