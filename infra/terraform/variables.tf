variable "name" {
  description = "The stack's name, which also begins the names of its functions and alarms."
  type        = string
  default     = "scratch-reaper"

  validation {
    condition     = can(regex("^[A-Za-z][A-Za-z0-9-]{0,56}$", var.name))
    error_message = "Use at most 57 letters, digits and hyphens, starting with a letter."
  }
}

variable "release_dir" {
  description = "An unpacked release, with template.json and functions.zip. By default the one that this module lies in."
  type        = string
  default     = null
}

variable "code_bucket" {
  description = "An existing bucket in this region for the functions' code and the template. By default the module makes one."
  type        = object({ name = string, prefix = optional(string, "") })
  default     = null
}

variable "tags" {
  description = "Tags for the stack, which passes them on to its resources, and for the code's bucket."
  type        = map(string)
  default     = {}
}
