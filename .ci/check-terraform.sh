#!/usr/bin/env bash
# Formats and validates the Terraform module and its examples, with the provider that `make checkers` has installed.
set -euo pipefail

tofu=$TOOLS/conda/opentofu/bin/tofu
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R infra/terraform/. "$copy"
# With this, nothing is downloaded.
provider=$(find "$TOOLS/conda/terraform-provider-aws/plugins" -type f -printf %h)
export TF_CLI_CONFIG_FILE=$copy/tofurc
printf 'provider_installation {\n dev_overrides {\n "hashicorp/aws" = "%s"\n }\n}\n' "$provider" >"$TF_CLI_CONFIG_FILE"

"$tofu" fmt -check -diff -recursive infra/terraform
for directory in "$copy" "$copy"/examples/*/; do
  "$tofu" -chdir="$directory" get -no-color
  "$tofu" -chdir="$directory" validate -no-color
done
