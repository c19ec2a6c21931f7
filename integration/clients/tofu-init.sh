#!/bin/sh
# Sets the current folder up with the named configuration and the provider on the PATH. Other arguments go to `init`.
set -eu
cp "$(dirname "$0")/$1" "$(dirname "$0")/provider.tf" .
shift
mirror=mirror/registry.terraform.io/hashicorp/aws/6.46.0/$(tofu version | sed -n 's/^on //p')
mkdir -p "$mirror"
ln -sf "$(command -v terraform-provider-aws)" "$mirror"
tofu init -plugin-dir=mirror "$@" >&2
