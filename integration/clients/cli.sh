#!/bin/sh
set -eu
# The CLI stops waiting for a person after 45 s, and is told to repeat the call.
aws s3 mb "s3://$1" 2> error || { grep CountersignHeld error >&2 && aws s3 mb "s3://$1"; }
seq 1500000 > big.txt
# MiniStack takes many seconds over the default, CRC64.
aws s3 cp --only-show-errors --checksum-algorithm CRC32 big.txt "s3://$1/a b/big.txt"
aws s3 cp "s3://$1/a b/big.txt" - | cksum
queue=$(aws sqs create-queue --queue-name "$1" --query QueueUrl --output text)
aws sqs send-message --queue-url "$queue" --message-body hello --query MD5OfMessageBody
aws ec2 create-vpc --cidr-block 10.1.0.0/16 --query Vpc.CidrBlock
