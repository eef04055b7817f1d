"""Planning jobs, checking which results are current, and running jobs. Callers supply the job kinds."""
