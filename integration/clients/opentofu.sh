#!/bin/sh
set -eu
export TF_VAR_name="$1" TF_CLI_ARGS=-no-color
"$(dirname "$0")/tofu-init.sh" small.tf
tofu apply -auto-approve >&2
tofu output -json made
tofu plan -detailed-exitcode >&2
tofu destroy -auto-approve >&2
tofu state list
