// Two calls whose host the SDK prefixes: with `sync-`, and with the account.
const { S3Control } = require("@aws-sdk/client-s3-control");
const { SFN } = require("@aws-sdk/client-sfn");

async function main(AccountId) {
  const stateMachineArn = `arn:aws:states:us-east-1:${AccountId}:stateMachine:m`;
  console.log((await new SFN().startSyncExecution({ stateMachineArn })).status);
  console.log((await new S3Control().listJobs({ AccountId })).NextToken);
}

main(process.argv[2]);
