#!/bin/sh
set -eu
remote=":s3,provider=Other,env_auth:$1"
mkdir -p up
seq 1500000 > up/big.txt
echo small > "up/a b.txt"
rclone mkdir "$remote"
rclone copy --s3-upload-cutoff 5M up "$remote"
rclone lsf --format ps "$remote"
rclone cat "$remote/big.txt" | cksum
rclone deletefile "$remote/a b.txt"
rclone lsf "$remote"
