"""Files and folders that a crash cannot leave half made, or leave behind for long."""
