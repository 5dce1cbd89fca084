"""Every command beside the script that a user would write instead."""
