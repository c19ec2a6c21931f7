"""A script's ordinary changes, one after another: it makes, uses, adjusts and removes a few resources, ten times."""

import sys

import boto3

NAME = sys.argv[1]
sqs, sns, ssm, dynamodb, logs, s3 = (boto3.client(each) for each in ["sqs", "sns", "ssm", "dynamodb", "logs", "s3"])

s3.create_bucket(Bucket=NAME)
dynamodb.create_table(
    TableName=NAME,
    KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
    AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
    BillingMode="PAY_PER_REQUEST",
)
for number in range(10):
    name = f"{NAME}-{number}"
    queue = sqs.create_queue(QueueName=name)["QueueUrl"]
    sqs.set_queue_attributes(QueueUrl=queue, Attributes={"VisibilityTimeout": "60"})
    sqs.tag_queue(QueueUrl=queue, Tags={"team": "data"})
    sqs.send_message(QueueUrl=queue, MessageBody=name)
    topic = sns.create_topic(Name=name)["TopicArn"]
    sns.publish(TopicArn=topic, Message=name)
    ssm.put_parameter(Name=name, Value="1", Type="String")
    ssm.put_parameter(Name=name, Value="2", Overwrite=True)
    logs.create_log_group(logGroupName=name)
    dynamodb.put_item(TableName=NAME, Item={"id": {"S": name}})
    s3.put_object(Bucket=NAME, Key=name, Body=name.encode())
    sqs.delete_queue(QueueUrl=queue)
    sns.delete_topic(TopicArn=topic)
    ssm.delete_parameter(Name=name)
