const { Readable } = require("node:stream");
const { EC2 } = require("@aws-sdk/client-ec2");
const { S3 } = require("@aws-sdk/client-s3");
const { SQS } = require("@aws-sdk/client-sqs");
const { SSM } = require("@aws-sdk/client-ssm");

async function main(name) {
  const [ec2, s3, sqs, ssm] = [EC2, S3, SQS, SSM].map((Client) => new Client());

  const { QueueUrl } = await sqs.createQueue({ QueueName: name });
  console.log((await sqs.sendMessage({ QueueUrl, MessageBody: "hello" })).MD5OfMessageBody);
  await s3.createBucket({ Bucket: name });
  const parts = [Buffer.alloc(70000, "a"), Buffer.from("end")];
  const upload = () => s3.putObject({ Bucket: name, Key: "a b", Body: Readable.from(parts), ContentLength: 70003 });
  // A held stream is read for its hash and must be sent again, which the SDK cannot do by itself.
  await upload().catch((error) => (error.name === "CountersignUnavailable" ? upload() : Promise.reject(error)));
  const tail = await s3.getObject({ Bucket: name, Key: "a b", Range: "bytes=-5" });
  console.log(await tail.Body.transformToString());
  console.log((await ec2.createVpc({ CidrBlock: "10.2.0.0/16" })).Vpc.CidrBlock);
  await ssm.getParameter({ Name: name }).catch((error) => console.log(error.name));
}

main(process.argv[2]);
