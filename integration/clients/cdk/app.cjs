// Eight functions with their role, a nested stack, and a folder and a file as assets. With CHANGED set, a topic takes the
// place of one queue, the role may do more, and there is a second role.
const { App, Duration, NestedStack, RemovalPolicy, Stack, ...cdk } = require("aws-cdk-lib");
const { aws_dynamodb: dynamodb, aws_iam: iam, aws_lambda: lambda, aws_sns: sns, aws_sqs: sqs } = cdk;

const { NAME: name, CHANGED: isChanged } = process.env;
const stack = new Stack(new App({ analyticsReporting: false }), name);
const queue = new sqs.Queue(stack, "Jobs", {
  queueName: `${name}-jobs`,
  visibilityTimeout: Duration.seconds(isChanged ? 90 : 30),
});
const table = new dynamodb.Table(stack, "Table", {
  tableName: name,
  partitionKey: { name: "id", type: dynamodb.AttributeType.STRING },
  billingMode: dynamodb.BillingMode.PAY_PER_REQUEST,
  removalPolicy: RemovalPolicy.DESTROY,
});
const role = new iam.Role(stack, "Role", { assumedBy: new iam.ServicePrincipal("lambda.amazonaws.com") });
queue.grantSendMessages(role);
table.grantReadWriteData(role);
for (let number = 0; number < 8; number++) {
  new lambda.Function(stack, `Worker${number}`, {
    functionName: `${name}-${number}`,
    runtime: lambda.Runtime.PYTHON_3_12,
    handler: "main.handle",
    code: lambda.Code.fromAsset("code"),
    memorySize: isChanged ? 256 : 128,
    environment: { QUEUE: queue.queueUrl },
    role,
  });
}
new sqs.Queue(new NestedStack(stack, "Inner"), "Letters", { queueName: `${name}-inner` });
new cdk.aws_s3_assets.Asset(stack, "Settings", { path: "inner.yaml" }).grantRead(role);
// CDK uploads one this short on every deploy.
new cdk.aws_s3_assets.Asset(stack, "Short", { path: "code/Run" });
if (isChanged) {
  new sns.Topic(stack, "News", { topicName: name }).grantPublish(role);
  table.grantReadData(new iam.Role(stack, "Reader", { assumedBy: new iam.ServicePrincipal("states.amazonaws.com") }));
} else {
  new sqs.Queue(stack, "Old", { queueName: `${name}-old` });
}
