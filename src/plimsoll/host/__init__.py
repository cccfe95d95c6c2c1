"""Reading procfs and cgroups, and writing CPU quotas."""
