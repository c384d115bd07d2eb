# Several clusters from one stack, as sites.toml describes them. `scratch-reaper` must be on the path.

module "reaper" {
  source = "../.."

  name          = "scratch-reaper-fleet"
  scratch_roots = ["dw-a/*/impala-scratch/"]
  # No events, so this example leaves the bucket's notifications alone.
  events        = "none"
  scan_interval = "5m"
  # The ceiling. A site is a dry run unless its entry says otherwise.
  mode = "delete"
}

# The command checks the file, and stores it in the stack's table. It takes its credentials and its region from the
# environment, not from the provider's block.
resource "terraform_data" "sites" {
  triggers_replace = [module.reaper.table_name, filesha256("${path.module}/sites.toml")]

  provisioner "local-exec" {
    interpreter = ["scratch-reaper", "sites", "apply", "--yes", "--stack", module.reaper.stack_name]
    command     = "${path.module}/sites.toml"
  }
}

output "table_name" {
  value = module.reaper.table_name
}
