"""Starting the graph: its description, the two launchers, and the doctor that checks a setup."""
