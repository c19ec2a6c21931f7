import sys

import boto3

name = sys.argv[1]
s3, sqs, ssm, iam = (boto3.client(service) for service in ["s3", "sqs", "ssm", "iam"])

queue = sqs.create_queue(QueueName=name)["QueueUrl"]
sqs.send_message(QueueUrl=queue, MessageBody="héllo <&>")
print([message["Body"] for message in sqs.receive_message(QueueUrl=queue)["Messages"]])
s3.create_bucket(Bucket=name)
for key in "abc":
    s3.put_object(Bucket=name, Key=key, Body=key.encode())
pages = s3.get_paginator("list_objects_v2").paginate(Bucket=name, MaxKeys=2)
print([[(entry["Key"], entry["ETag"]) for entry in page["Contents"]] for page in pages])
ssm.put_parameter(Name=name, Value="one", Type="String")
print(ssm.get_parameter(Name=name)["Parameter"]["Value"])
try:
    iam.get_role(RoleName=name)
except iam.exceptions.NoSuchEntityException as error:
    print(error)
