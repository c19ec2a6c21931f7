#!/bin/sh
set -eu
export TF_VAR_name="$1" TF_CLI_ARGS=-no-color
cp "$(dirname "$0")/main.tf" .
mirror=mirror/registry.terraform.io/hashicorp/aws/6.46.0/$(tofu version | sed -n 's/^on //p')
mkdir -p "$mirror"
ln -sf "$(command -v terraform-provider-aws)" "$mirror"
tofu init -plugin-dir=mirror >&2
tofu apply -auto-approve >&2
tofu output -json made
tofu plan -detailed-exitcode >&2
tofu destroy -auto-approve >&2
tofu state list
